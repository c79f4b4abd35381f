pub fn summary(_: &crate::scheduler::QueueFigures) -> String {
    String::new()
}
