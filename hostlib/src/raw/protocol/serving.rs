//! The target's side of the puts, gets and atomics that come as frames.
//!
//! A region is looked up again for every frame, so it can be closed at any moment.

use super::sending::Owed;
use super::{Malformed, Protocol, Transmit, Wire};
use crate::raw::frame::{Header, Kind, unpack};
use crate::raw::{Atomic, Cause, Key, Peer, Width};
use crate::sys::span::Span;

/// What is left of a put or a get.
#[derive(Clone, Copy)]
pub(super) struct Request {
    /// The initiator's name for it.
    id: u32,
    key: Key,
    offset: u64,
    remaining: u64,
    result: Result<(), Cause>,
}

impl Request {
    fn parse(header: Header, range: Span<'_>) -> Result<Request, Malformed> {
        let (offset, remaining) = unpack(range.to_array().ok_or(Malformed)?);
        Ok(Request { id: header.data(), key: Key(header.tag), offset, remaining, result: Ok(()) })
    }

    fn advance(&mut self, bytes: usize) {
        self.offset = self.offset.wrapping_add(bytes as u64);
        self.remaining -= bytes as u64;
    }
}

impl Protocol {
    pub(super) fn on_put(
        &mut self,
        source: Peer,
        header: Header,
        payload: Span<'_>,
    ) -> Result<(), Malformed> {
        match self.peers[source].put.replace(Request::parse(header, payload)?) {
            None => self.on_put_data(source, Span::EMPTY),
            Some(_) => Err(Malformed),
        }
    }

    pub(super) fn on_put_data(&mut self, source: Peer, bytes: Span<'_>) -> Result<(), Malformed> {
        let put = &mut self.peers[source].put;
        let request =
            put.as_mut().filter(|put| bytes.len() as u64 <= put.remaining).ok_or(Malformed)?;
        request.result = (request.result).and_then(|()| {
            self.regions.own(request.key)?.write(request.offset, request.remaining, bytes)
        });
        request.advance(bytes.len());
        if let Some(request) = put.take_if(|put| put.remaining == 0) {
            self.answer(source, request, request.result.map(|()| 0));
        }
        Ok(())
    }

    pub(super) fn on_get(
        &mut self,
        source: Peer,
        header: Header,
        payload: Span<'_>,
    ) -> Result<(), Malformed> {
        self.peers[source].gets.push_back(Request::parse(header, payload)?);
        self.list(source);
        Ok(())
    }

    pub(super) fn on_atomic(
        &mut self,
        source: Peer,
        header: Header,
        payload: Span<'_>,
    ) -> Result<(), Malformed> {
        let request = Request::parse(header, payload.part(0, 16))?;
        let (operand, compare) = unpack(payload.part(16, usize::MAX).to_array().ok_or(Malformed)?);
        let width = match request.remaining {
            4 => Width::Bits32,
            8 => Width::Bits64,
            _ => return Err(Malformed),
        };
        let atomic = Atomic { op: header.atomic_op().ok_or(Malformed)?, width, operand, compare };
        let old =
            self.regions.own(request.key).and_then(|region| region.apply(request.offset, atomic));
        self.answer(source, request, old);
        Ok(())
    }

    pub(super) fn flush_gets(&mut self, wire: &mut impl Wire, peer: Peer) -> bool {
        let mut moved = false;
        while let state = &mut self.peers[peer]
            && let Some(get) = state.gets.front_mut()
        {
            let region = self.regions.own(get.key);
            let rest = region.and_then(|region| region.read(get.offset, get.remaining));
            get.result = rest.map(drop);
            if let Ok(rest) = rest {
                let part = rest.part(0, wire.max_payload(&state.contact));
                let header = Header::naming(Kind::GetData, get.id);
                if wire.transmit(&state.contact, header, part, None) == Transmit::Busy {
                    break;
                }
                get.advance(part.len());
            }
            moved = true;
            if let Some(get) =
                state.gets.pop_front_if(|get| get.remaining == 0 || get.result.is_err())
            {
                self.answer(peer, get, get.result.map(|()| 0));
            }
        }
        moved
    }

    fn answer(&mut self, initiator: Peer, request: Request, result: Result<u64, Cause>) {
        if let (Ok(_), Ok(region)) = (result, self.regions.own(request.key)) {
            region.count_one();
        }
        self.owe(initiator, Owed::Control(Header::done(request.id, result)));
    }
}
