//! Abstract Unix sockets between processes of one user. They leave no file, and never block.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, OwnedFd},
};

use rustix::{
    io::Errno,
    net::{
        self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
        SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags,
        SocketType, sockopt,
    },
    process,
};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

fn socket() -> io::Result<OwnedFd> {
    Ok(net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?)
}

/// Anyone can bind or reach an abstract name, so both ends ask the kernel who the other is.
fn is_same_user(socket: &OwnedFd) -> io::Result<bool> {
    Ok(sockopt::socket_peercred(socket)?.uid == process::geteuid())
}

pub(crate) fn listen(name: &str) -> io::Result<OwnedFd> {
    let listener = socket()?;
    net::bind(&listener, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    net::listen(&listener, i32::MAX)?;
    Ok(listener)
}

/// The next waiting connection of this user. Those of other users are dropped.
pub(crate) fn accept(listener: &OwnedFd) -> io::Result<Option<OwnedFd>> {
    loop {
        match net::accept_with(listener, FLAGS) {
            Ok(socket) if is_same_user(&socket)? => return Ok(Some(socket)),
            Ok(_) | Err(Errno::CONNABORTED) => {}
            Err(Errno::AGAIN) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Succeeds without the listener's help, and what is then sent outlives the sender.
pub(crate) fn connect(name: &str) -> io::Result<OwnedFd> {
    let socket = socket()?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    if is_same_user(&socket)? { Ok(socket) } else { Err(Errno::ACCESS.into()) }
}

/// Whether `connect` or `send_greeting` will work once listeners have accepted what waits for them.
pub(crate) fn is_congestion(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AGAIN | Errno::TOOMANYREFS))
}

/// Sends the first bytes of a connection, and a descriptor with them.
pub(crate) fn send_greeting(socket: &OwnedFd, bytes: &[u8], file: &OwnedFd) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let files = [file.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Receives what `send_greeting` sent, or `None` if it has yet to come.
pub(crate) fn receive_greeting<const N: usize>(
    socket: &OwnedFd,
) -> io::Result<Option<([u8; N], io::Result<OwnedFd>)>> {
    let mut bytes = [0; N];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut bytes)];
    let received = match net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) {
        Err(Errno::AGAIN) => return Ok(None),
        received => received?,
    };
    if received.bytes != N {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let no_room = received.flags.contains(ReturnFlags::CTRUNC);
    let missing = if no_room { Errno::MFILE } else { Errno::BADMSG };
    Ok(Some((bytes, file.ok_or(missing.into()))))
}

/// Makes the other end readable. A full socket is readable already, and a closed one needs nothing.
pub(crate) fn knock(socket: &OwnedFd) {
    _ = net::send(socket, &[0], SendFlags::NOSIGNAL);
}

/// Forgets knocks. False if the other end has closed.
pub(crate) fn clear_knocks(socket: &OwnedFd) -> bool {
    matches!(rustix::io::read(socket, &mut [0; 256]), Ok(1..) | Err(Errno::AGAIN))
}
