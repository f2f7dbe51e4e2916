use barelog_nvme::{Address, Buffer, Command, Queue};

fn scribble(queue: &mut Queue, mut buffer: Buffer) {
    queue.submit(Command::write(Address(0), buffer));
    buffer.fill(1);
}

fn main() {
    let _ = scribble;
}
