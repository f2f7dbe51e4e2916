//! The server's side of vfio-user, for one client at a time.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};

use super::Controller;
use super::controller::{BAR_SIZE, DOORBELLS, Health};

const BAR: u32 = 0;
const CONFIG: u32 = 7;

fn is_readable(socket: impl AsFd, patience: Duration) -> bool {
    let mut events = [PollFd::new(socket.as_fd(), PollFlags::POLLIN)];
    ppoll(&mut events, Some(patience.into()), None) == Ok(1)
}

pub(super) fn serve(listener: &UnixListener, controller: &Mutex<Controller>) {
    while !controller.lock().unwrap().finished {
        if is_readable(listener, Duration::from_millis(10)) {
            serve_client(listener.accept().unwrap().0, controller);
            controller.lock().unwrap().disconnect();
        }
    }
}

fn serve_client(mut stream: UnixStream, controller: &Mutex<Controller>) {
    let polls = controller.lock().unwrap().config.mapped_doorbells;
    let patience = Duration::from_micros(if polls { 50 } else { 2000 });
    loop {
        let has_message = is_readable(&stream, patience);
        let mut controller = controller.lock().unwrap();
        let health = controller.health;
        match health {
            _ if controller.finished => return,
            Health::Exited => return,
            Health::Frozen => {
                drop(controller);
                thread::sleep(patience);
                continue;
            }
            _ if has_message && answer(&mut stream, &mut controller).is_none() => return,
            _ => controller.step(),
        }
    }
}

fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    match size {
        2 => u16::from_ne_bytes(*bytes[at..].first_chunk().unwrap()).into(),
        4 => u32::from_ne_bytes(*bytes[at..].first_chunk().unwrap()).into(),
        _ => u64::from_ne_bytes(*bytes[at..].first_chunk().unwrap()),
    }
}

/// `None` once the client is gone.
fn answer(stream: &mut UnixStream, controller: &mut Controller) -> Option<()> {
    let (mut header, mut space) = ([0; 16], nix::cmsg_space!(RawFd));
    let (socket, mut parts) = (stream.as_raw_fd(), [IoSliceMut::new(&mut header)]);
    let message =
        recvmsg::<()>(socket, &mut parts, Some(&mut space), MsgFlags::MSG_CMSG_CLOEXEC).ok()?;
    let file = message.cmsgs().unwrap().find_map(|control| match control {
        // SAFETY: the kernel has just made the descriptor, and nobody else owns it.
        ControlMessageOwned::ScmRights(new) => Some(unsafe { File::from_raw_fd(new[0]) }),
        _ => None,
    });
    (message.bytes == 16).then_some(())?;
    let mut body = vec![0; number(&header, 4, 4) as usize - 16];
    stream.read_exact(&mut body).ok()?;

    let command = number(&header, 2, 2);
    let body = perform(command, body, file, controller);
    let fields = [16 + body.len() as u32, 1, 0].map(u32::to_ne_bytes);
    let reply = [&header[..4], fields.as_flattened(), &body].concat();
    let doorbells = [controller.doorbell_file.as_raw_fd()];
    let shares = command == 5 && controller.config.mapped_doorbells;
    let rights = shares.then_some(ControlMessage::ScmRights(&doorbells));
    let parts = [IoSlice::new(&reply)];
    sendmsg::<()>(socket, &parts, rights.as_slice(), MsgFlags::MSG_NOSIGNAL, None).ok().map(drop)
}

fn perform(
    command: u64,
    body: Vec<u8>,
    file: Option<File>,
    controller: &mut Controller,
) -> Vec<u8> {
    let field = |at, size| number(&body, at, size);
    match command {
        1 => {
            assert_eq!((field(0, 2), body.last()), (0, Some(&0)), "a bad version message");
            body[..4].to_vec()
        }
        2 => {
            assert_eq!((body.len(), field(0, 4), field(4, 4), field(8, 8)), (32, 32, 3, 0));
            let (range, windows) =
                (field(16, 8)..field(16, 8) + field(24, 8), &mut controller.memory.windows);
            assert!(
                windows
                    .iter()
                    .all(|(other, _)| other.end <= range.start || range.end <= other.start)
            );
            assert!(windows.len() < 16, "servers take only a few regions");
            windows.push((range, file.unwrap()));
            Vec::new()
        }
        3 => {
            let (range, windows) =
                (field(8, 8)..field(8, 8) + field(16, 8), &mut controller.memory.windows);
            windows.remove(windows.iter().position(|(other, _)| *other == range).unwrap());
            body
        }
        5 => {
            assert!(field(0, 4) >= 64 && field(8, 4) == u64::from(BAR));
            let head = [64, 0b1111, BAR, 32].map(u32::to_ne_bytes);
            let (id, count) = ([1, 1].map(u16::to_ne_bytes), [0, 1, 0].map(u32::to_ne_bytes));
            let [place, area] = [[BAR_SIZE, 0], [DOORBELLS, BAR_SIZE - DOORBELLS]]
                .map(|pair| pair.map(u64::to_ne_bytes));
            [
                head.as_flattened(),
                place.as_flattened(),
                id.as_flattened(),
                count.as_flattened(),
                area.as_flattened(),
            ]
            .concat()
        }
        8 => {
            assert_eq!([0, 4, 12, 16].map(|at| field(at, 4)), [20, 0b10_0100, 0, 1]);
            controller.interrupts.insert(field(8, 4) as u32, file.unwrap());
            Vec::new()
        }
        9 => {
            let (vendor, device) = controller.config.pci_id;
            let value = match (field(8, 4) as u32, field(0, 8), field(12, 4)) {
                (CONFIG, 0, 4) => u32::from(device) << 16 | u32::from(vendor),
                (CONFIG, 8, 4) => 0x01_08_02_00,
                (BAR, offset, 4) => controller.read(offset),
                other => panic!("an unexpected read: {other:?}"),
            };
            [&body[..], &value.to_le_bytes()].concat()
        }
        10 => {
            match (field(8, 4) as u32, field(0, 8), &body[16..]) {
                (CONFIG, 4, &[low, _]) => controller.memory.bus_master = low & 4 != 0,
                (BAR, offset, &[a, b, c, d]) => {
                    controller.write(offset, u32::from_le_bytes([a, b, c, d]))
                }
                other => panic!("an unexpected write: {other:?}"),
            }
            body[..16].to_vec()
        }
        other => panic!("the unexpected message {other}"),
    }
}
