use barelog_nvme::{Barrier, Queue};

fn retry(queue: &mut Queue, barrier: Barrier) {
    if queue.wait_for_proof(barrier).is_err() {
        let _ = queue.wait_for_proof(barrier);
    }
}

fn main() {
    let _ = retry;
}
