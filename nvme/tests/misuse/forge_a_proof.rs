use barelog_nvme::Proof;

fn main() {
    let _ = Proof { covered: Default::default() };
}
