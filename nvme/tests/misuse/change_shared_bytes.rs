use barelog_nvme::Frozen;

fn scribble(bytes: &mut Frozen) {
    bytes[0] = 1;
}

fn main() {
    let _ = scribble;
}
