use barelog_segments::Proven;

fn main() {
    let _ = Proven(());
}
