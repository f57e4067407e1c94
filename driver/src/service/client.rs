//! A process's side of the conversation with its node service.

use std::os::fd::OwnedFd;

use super::{Reply, Request};
use crate::socket::Socket;
use crate::{Backend, Error, Grant, Result};

/// A context, for as long as the socket stays open.
pub struct Lease {
    pub socket: Socket,
    pub device: Backend,
    pub grant: Grant,
    pub interrupt: OwnedFd,
}

/// Asks the service that listens at `name` for a context.
pub fn lease(name: &str) -> Result<Lease> {
    let unreachable = |cause| Error::NoService { name: name.into(), cause };
    let socket = Socket::connect(name).map_err(unreachable)?;
    if socket.stranger().map_err(unreachable)?.is_some() {
        return Err(Error::OtherUser);
    }
    socket.send(&Request::OpenContext, &[]).map_err(unreachable)?;
    match socket.receive().map_err(unreachable)? {
        (Reply::Refused(reason), _) => Err(Error::ServiceRefused(reason)),
        (Reply::Opened { grant, device }, mut descriptors) => {
            let interrupt = descriptors.pop().ok_or(Error::ServiceGone { node: grant.node })?;
            Ok(Lease { socket, device: Backend::adopt(device, descriptors)?, grant, interrupt })
        }
    }
}
