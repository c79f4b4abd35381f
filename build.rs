fn main() {
    // The sandbox embeds the chart, and the macro that does so cannot tell Cargo.
    println!("cargo::rerun-if-changed=charts");
}
