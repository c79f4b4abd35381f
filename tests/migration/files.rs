//! Hadoop's files as people save them, and as nobody should.

use crate::{configuration, import, run};

const PLAIN: &str = "root.queues=a,b\nroot.a.capacity=60\nroot.b.capacity=40\nroot.acl_submit_applications= \nroot.a.acl_submit_applications=zoë eng";

#[test]
fn every_way_of_saving_a_file_gives_the_same_output() {
    let clean = configuration(PLAIN);
    let expected = import(&clean)
        .has("root.a", "/submit", "{users: [zoë], groups: [eng]}")
        .out
        .clone();
    let declared = |encoding| format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\n{clean}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{}", declared("UTF-16"))
            .encode_utf16()
            .flat_map(bytes)
            .collect()
    };
    for (how, bytes) in [
        ("CRLF", clean.replace('\n', "\r\n").into_bytes()),
        (
            "a byte-order mark",
            format!("\u{feff}{}", declared("UTF-8")).into_bytes(),
        ),
        (
            "Latin-1",
            declared("ISO-8859-1")
                .chars()
                .map(|c| u8::try_from(c).unwrap())
                .collect(),
        ),
        ("UTF-16LE", utf16(u16::to_le_bytes)),
        ("UTF-16BE", utf16(u16::to_be_bytes)),
        (
            "comments",
            clean
                .replace("<value>6", "<!-- <!ENTITY x> --><value>6<!-- a -->")
                .into_bytes(),
        ),
        (
            "padding",
            clean
                .replace("<name>", "<name>\n  ")
                .replace(">60<", "> 60\n<")
                .replace("a,b", " a , b,")
                .into_bytes(),
        ),
        (
            "CDATA",
            clean.replace(">60<", "><![CDATA[60]]><").into_bytes(),
        ),
    ] {
        assert_eq!(import(bytes).out, expected, "{how}");
    }
}

#[test]
fn variables_includes_and_duplicates_follow_hadoop() {
    let include = r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="part.inc"/>
        <xi:include href="absent.inc"><xi:fallback/></xi:include>"#;
    let main = configuration("root.queues=a\nroot.a.capacity=1\nroot.a.capacity=${yarn.share}")
        .replace("<configuration>", include);
    let run = run(
        "import a.xml",
        &[
            ("a.xml", main.as_bytes()),
            ("part.inc", configuration("yarn.share=100").as_bytes()),
        ],
    );
    run.has("root.a", "/capacity/default", "100%")
        .says(&["warning", "set twice"]);
}

#[test]
fn a_mistake_is_reported_with_its_file_line_and_cause() {
    let clean = configuration(PLAIN);
    import(clean.replace("60</value>", "60</valu>")).fails(&["a.xml:3", "broken XML"]);
    import(&clean[..clean.len() - 20]).fails(&["a.xml:6", "broken XML"]);
    import(clean.replace("60", "lots")).fails(&["a.xml:3", "root.a.capacity", "lots"]);
    import(
        clean
            .chars()
            .map(|c| u8::try_from(c).unwrap())
            .collect::<Vec<_>>(),
    )
    .fails(&["a.xml:6", "is not UTF-8"]);
    import("<configuration/>").fails(&["found no queue"]);
    run("import absent.xml", &[]).fails(&["cannot read absent.xml"]);
}

#[test]
fn bombs_and_loops_are_refused() {
    import("<!DOCTYPE c [<!ENTITY a 'aaaa'><!ENTITY b '&a;&a;&a;'>]><configuration>&b;</configuration>")
        .fails(&["entity"]);
    import(r#"<configuration xmlns:xi="http://www.w3.org/2001/XInclude"><xi:include href="a.xml"/></configuration>"#)
        .fails(&["include loop"]);
    import("<a>".repeat(1_000_000)).fails(&["nest more than 64"]);
    import(configuration(
        "root.queues=a\nroot.a.capacity=${yarn.a}\nyarn.a=${yarn.a}${yarn.a}",
    ))
    .fails(&["root.a.capacity"]);
}

#[test]
fn five_thousand_queues_import_and_check() {
    let names: Vec<_> = (0..5000).map(|index| format!("Team_{index}")).collect();
    let shares: Vec<_> = names
        .iter()
        .map(|name| format!("root.{name}.capacity=1w"))
        .collect();
    let imported = import(configuration(&format!(
        "root.queues={}\n{}",
        names.join(","),
        shares.join("\n")
    )));
    let checked = run(
        "check -f a.yaml --nodes 50xcpu=100",
        &[("a.yaml", imported.out.as_bytes())],
    );
    assert_eq!(
        checked
            .out
            .lines()
            .filter(|line| line.split_whitespace().skip(1).take(2).eq(["cpu", "1"]))
            .count(),
        5000
    );
}
