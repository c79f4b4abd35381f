//! XML files as plain trees, with their `XIncludes` filled in.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use encoding_rs::{Encoding, UTF_8};
use roxmltree::{Document, Node, ParsingOptions};

use super::Error;
use crate::{Name, Set};

const XINCLUDE: &str = "http://www.w3.org/2001/XInclude";
/// Over all files, counting each time that one is included.
const MAX_BYTES: u64 = 64 << 20;
const MAX_READS: usize = 10_000;
const MAX_DEPTH: usize = 64;

pub(super) struct Element {
    pub name: Name,
    pub attributes: Vec<(Name, String)>,
    pub text: String,
    pub children: Vec<Element>,
    /// `file:line`.
    pub place: String,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().rfind(|child| child.name == name)
    }

    pub fn invalid(&self, problem: impl Into<String>) -> Error {
        Error::Invalid(self.place.clone(), problem.into())
    }
}

#[derive(Default)]
struct Reader {
    bytes: u64,
    reads: usize,
    open: Vec<PathBuf>,
    included: Set<PathBuf>,
}

/// The root of each file. One that another includes is not read by itself as well.
pub(super) fn read_all(files: &[PathBuf]) -> Result<Vec<Element>, Error> {
    let mut reader = Reader::default();
    let read: Vec<_> = files
        .iter()
        .map(|file| reader.file(file, 0))
        .collect::<Result<_, _>>()?;
    let mut seen = reader.included;
    Ok(files
        .iter()
        .zip(read)
        .filter(|(file, _)| seen.insert(identity(file)))
        .map(|(_, root)| root)
        .collect())
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

impl Reader {
    fn file(&mut self, path: &Path, depth: usize) -> Result<Element, Error> {
        let invalid = |line: usize, problem: String| {
            Error::Invalid(format!("{}:{line}", path.display()), problem)
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::Read(path.into(), error))?;
        (self.bytes, self.reads) = (self.bytes + bytes.len() as u64, self.reads + 1);
        if self.bytes > MAX_BYTES || self.reads > MAX_READS {
            return Err(invalid(
                1,
                format!(
                    "the input, with its includes, is over the limit of {} MiB or {MAX_READS} files",
                    MAX_BYTES >> 20
                ),
            ));
        }
        let (text, encoding, malformed) = declared_encoding(&bytes)
            .map_err(|problem| invalid(1, problem))?
            .decode(&bytes);
        let line_starts: Vec<_> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line = |at: usize| line_starts.partition_point(|start| *start < at) + 1;
        if malformed {
            let problem = format!(
                "is not {}; save it as that, or name its encoding in <?xml ... encoding=\"...\"?>",
                encoding.name()
            );
            return Err(invalid(
                line(text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0)),
                problem,
            ));
        }
        if let Some(at) = declares_entity(&text) {
            return Err(invalid(
                line(at),
                "declares an XML entity, which is refused; write the text out, or use ${var} or XInclude".into(),
            ));
        }
        if let Some(at) = too_deep(&text) {
            return Err(invalid(
                line(at),
                format!("elements nest more than {MAX_DEPTH} deep"),
            ));
        }
        let document = Document::parse_with_options(
            &text,
            ParsingOptions {
                allow_dtd: true,
                ..ParsingOptions::default()
            },
        )
        .map_err(|error| {
            let at_end = matches!(
                error,
                roxmltree::Error::UnclosedRootNode | roxmltree::Error::UnexpectedEndOfStream
            );
            invalid(
                if at_end {
                    line(text.trim_end().len())
                } else {
                    error.pos().row as usize
                },
                format!("broken XML: {error}"),
            )
        })?;
        self.open.push(identity(path));
        let root = self.element(document.root_element(), path, &line, depth);
        self.open.pop();
        root
    }

    fn element(
        &mut self,
        node: Node,
        path: &Path,
        line: &dyn Fn(usize) -> usize,
        depth: usize,
    ) -> Result<Element, Error> {
        let mut element = Element {
            name: node.tag_name().name().into(),
            attributes: node
                .attributes()
                .map(|attribute| (attribute.name().into(), attribute.value().into()))
                .collect(),
            text: node
                .children()
                .filter(Node::is_text)
                .filter_map(|child| child.text())
                .collect(),
            children: Vec::new(),
            place: format!("{}:{}", path.display(), line(node.range().start)),
        };
        if depth > MAX_DEPTH {
            return Err(element.invalid(format!(
                "elements and includes nest more than {MAX_DEPTH} deep"
            )));
        }
        for child in node.children().filter(Node::is_element) {
            let read = self.element(child, path, line, depth + 1)?;
            if child.has_tag_name((XINCLUDE, "include")) {
                element
                    .children
                    .extend(self.include(read, path, depth + 1)?);
            } else {
                element.children.push(read);
            }
        }
        Ok(element)
    }

    fn include(
        &mut self,
        mut include: Element,
        from: &Path,
        depth: usize,
    ) -> Result<Vec<Element>, Error> {
        let href = include
            .attribute("href")
            .ok_or_else(|| include.invalid("an include has no href"))?;
        let target = from.with_file_name("").join(
            href.strip_prefix("file://")
                .or(href.strip_prefix("file:"))
                .unwrap_or(href),
        );
        if self.open.contains(&identity(&target)) {
            return Err(include.invalid(format!("include loop: {href} is already being read")));
        }
        if !target.is_file() {
            let problem = include.invalid(format!(
                "the included file {href} is not there (only local files are read)"
            ));
            return include
                .children
                .pop_if(|child| child.name == "fallback")
                .map(|fallback| fallback.children)
                .ok_or(problem);
        }
        self.included.insert(identity(&target));
        let root = self.file(&target, depth)?;
        Ok(
            if ["configuration", "allocations"].contains(&root.name.as_str()) {
                root.children
            } else {
                vec![root]
            },
        )
    }
}

/// XML names its own encoding. A byte-order mark, which the decoder looks for, outranks that.
fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, String> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
    let label = start.strip_prefix("<?xml").and_then(|rest| {
        rest.split("?>")
            .next()?
            .split_once("encoding")?
            .1
            .split(['"', '\''])
            .nth(1)
    });
    let named = label.map(|label| {
        Encoding::for_label(label.as_bytes()).ok_or(format!("the encoding {label:?} is unknown"))
    });
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Ok(named.transpose()?.map_or(UTF_8, Encoding::output_encoding))
}

/// The markup outside comments and CDATA, each piece with its offset.
fn tags(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let at = from + text[from..].find('<')?;
        let rest = &text[at..];
        let ending = if rest.starts_with("<!--") {
            "-->"
        } else if rest.starts_with("<![CDATA[") {
            "]]>"
        } else {
            "<"
        };
        from = at + 1 + rest[1..].find(ending).unwrap_or(rest.len() - 1);
        Some((at, &text[at..from]))
    })
}

fn declares_entity(text: &str) -> Option<usize> {
    tags(text)
        .find(|(_, tag)| tag.starts_with("<!ENTITY"))
        .map(|(at, _)| at)
}

/// The parser recurses, so depth must be bounded before it runs.
fn too_deep(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let deepens = |(_, tag): &(usize, &str)| {
        let mut quote = None;
        let end = tag.find(|c| {
            quote = if quote == Some(c) {
                None
            } else {
                quote.or(Some(c).filter(|c| matches!(c, '"' | '\'')))
            };
            c == '>' && quote.is_none()
        });
        match tag.as_bytes().get(1) {
            Some(b'/') => depth = depth.saturating_sub(1),
            Some(b'!' | b'?') => {}
            _ => depth += usize::from(!tag[..end.unwrap_or(0)].ends_with('/')),
        }
        depth > MAX_DEPTH
    };
    tags(text).find(deepens).map(|(at, _)| at)
}
