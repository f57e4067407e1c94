//! What the provider offers, and how it answers an application's hints.

use std::ffi::{CStr, c_int};

use verve::raw::INJECT_LIMIT;

use crate::sys::*;

/// The name of the provider, of its fabric and of its domain.
pub const NAME: &CStr = c"verve";

/// Before 1.5, registration modes and error entries meant something else.
const OLDEST_API: u32 = version(1, 5);

const MESSAGES: u64 = FI_MSG | FI_TAGGED;
const MEMORY: u64 = FI_RMA | FI_ATOMIC;
const KINDS: u64 = MESSAGES | MEMORY;
/// What an endpoint starts, and what it lets peers do to its memory.
pub const OUTWARD: u64 = FI_SEND | FI_READ | FI_WRITE;
pub const INWARD: u64 = FI_REMOTE_READ | FI_REMOTE_WRITE;
const REACH: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const SEND_CAPS: u64 = KINDS | OUTWARD;
const RECEIVE_CAPS: u64 =
    KINDS | INWARD | FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT;
const CAPS: u64 = SEND_CAPS | RECEIVE_CAPS | REACH | FI_REMOTE_CQ_DATA;

const MEMORY_ORDER: u64 = FI_ORDER_RMA_RAW
    | FI_ORDER_RMA_WAW
    | FI_ORDER_ATOMIC_RAR
    | FI_ORDER_ATOMIC_RAW
    | FI_ORDER_ATOMIC_WAR
    | FI_ORDER_ATOMIC_WAW;

/// A region is memory that exists, and its endpoint chooses its key.
const MR_MODE: c_int = FI_MR_ALLOCATED | FI_MR_PROV_KEY;

const LEVELS: u64 =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
/// The flags that an endpoint's sends may have by default.
pub const SEND_DEFAULTS: u64 = FI_COMPLETION | FI_INJECT | LEVELS;
/// The flags that an endpoint's receives may have by default.
pub const RECEIVE_DEFAULTS: u64 = FI_COMPLETION | FI_MULTI_RECV | LEVELS;

/// The most pieces that a buffer may have.
pub const IOV_LIMIT: usize = 1;
/// The most bytes in a message.
pub const MESSAGE_LIMIT: usize = isize::MAX as usize;
/// The most words in one atomic call.
pub const ATOMIC_LIMIT: usize = 1024;
/// The most operations on remote memory that an endpoint has in flight.
pub const IN_FLIGHT_LIMIT: usize = PLENTY;
/// Stands for a count that only memory limits. Applications size their own tables by these.
const PLENTY: usize = 1 << 14;
/// Each of the 64 bits of a tag is a field of its own.
const ANY_TAG_FORMAT: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// Packs a version as libfabric does.
pub const fn version(major: u32, minor: u32) -> u32 {
    major << 16 | minor
}

/// The plain values of an `fi_info`. As hints, zero means no wish.
#[derive(Default)]
pub struct Attributes {
    pub caps: u64,
    pub addr_format: u32,
    pub tx: fi_tx_attr,
    pub rx: fi_rx_attr,
    pub endpoint: fi_ep_attr,
    pub domain: fi_domain_attr,
}

/// The wish that the provider cannot meet.
pub type Unmet = &'static CStr;

/// What the provider gives to an application that was written for `api` and wishes for `hints`.
pub fn offer(api: u32, hints: &Attributes) -> Result<Attributes, Unmet> {
    meet(api >= OLDEST_API, c"API versions before 1.5")?;
    check(hints)?;
    let can_register = hints.domain.mr_mode & MR_MODE == MR_MODE;
    let caps = caps(hints.caps | hints.tx.caps | hints.rx.caps, can_register);
    let has_memory = caps & MEMORY != 0;
    meet(can_register || !has_memory, c"remote memory without FI_MR_ALLOCATED and FI_MR_PROV_KEY")?;
    let msg_order = FI_ORDER_SAS
        | if has_memory { MEMORY_ORDER } else { hints.tx.msg_order | hints.rx.msg_order };
    Ok(Attributes {
        caps,
        addr_format: FI_FORMAT_UNSPEC,
        tx: fi_tx_attr {
            caps: caps & SEND_CAPS,
            op_flags: hints.tx.op_flags,
            msg_order,
            inject_size: INJECT_LIMIT,
            size: hints.tx.size.max(PLENTY),
            iov_limit: IOV_LIMIT,
            rma_iov_limit: IOV_LIMIT,
            ..Default::default()
        },
        rx: fi_rx_attr {
            caps: caps & RECEIVE_CAPS,
            op_flags: hints.rx.op_flags,
            msg_order,
            size: hints.rx.size.max(PLENTY),
            iov_limit: IOV_LIMIT,
            ..Default::default()
        },
        endpoint: fi_ep_attr {
            type_: FI_EP_RDM,
            max_msg_size: MESSAGE_LIMIT,
            max_order_raw_size: MESSAGE_LIMIT,
            max_order_war_size: MESSAGE_LIMIT,
            max_order_waw_size: MESSAGE_LIMIT,
            mem_tag_format: or(hints.endpoint.mem_tag_format, ANY_TAG_FORMAT),
            tx_ctx_cnt: 1,
            rx_ctx_cnt: 1,
            ..Default::default()
        },
        domain: domain(&hints.domain, has_memory),
    })
}

/// Whether the provider can do all that `hints` asks for.
pub fn check(hints: &Attributes) -> Result<(), Unmet> {
    let Attributes { caps, addr_format, tx, rx, endpoint, domain } = hints;
    meet((caps | tx.caps | rx.caps | domain.caps) & !CAPS == 0, c"these capabilities")?;
    meet(*addr_format == FI_FORMAT_UNSPEC, c"this address format")?;

    meet(tx.op_flags & !SEND_DEFAULTS == 0, c"these default flags for sends")?;
    meet(rx.op_flags & !RECEIVE_DEFAULTS == 0, c"these default flags for receives")?;
    meet(
        (tx.msg_order | rx.msg_order) & !(FI_ORDER_SAS | MEMORY_ORDER) == 0,
        c"this message order",
    )?;
    meet(tx.comp_order | rx.comp_order == 0, c"ordered completions")?;
    meet(tx.inject_size <= INJECT_LIMIT, c"this inject size")?;
    meet(tx.iov_limit.max(rx.iov_limit) <= IOV_LIMIT, c"buffers in several pieces")?;
    meet(tx.rma_iov_limit <= IOV_LIMIT, c"remote buffers in several pieces")?;

    meet(matches!(endpoint.type_, FI_EP_UNSPEC | FI_EP_RDM), c"this endpoint type")?;
    meet(endpoint.protocol == FI_PROTO_UNSPEC, c"this protocol")?;
    meet(endpoint.max_msg_size <= MESSAGE_LIMIT, c"this message size")?;
    meet(endpoint.tx_ctx_cnt.max(domain.max_ep_tx_ctx) <= 1, c"several send contexts")?;
    meet(endpoint.rx_ctx_cnt.max(domain.max_ep_rx_ctx) <= 1, c"several receive contexts")?;
    meet(domain.max_ep_stx_ctx | domain.max_ep_srx_ctx == 0, c"shared contexts")?;
    meet(endpoint.auth_key_size | domain.auth_key_size == 0, c"authorization keys")?;

    meet(domain.data_progress != FI_PROGRESS_AUTO, c"automatic data progress")?;
    meet(domain.cq_data_size <= size_of::<u32>(), c"more than 4 bytes of CQ data")?;
    meet(domain.mr_iov_limit <= IOV_LIMIT, c"regions in several pieces")
}

fn meet(possible: bool, wish: Unmet) -> Result<(), Unmet> {
    if possible { Ok(()) } else { Err(wish) }
}

/// The wish, or `default` if there is none.
fn or<T: Default + PartialEq>(wish: T, default: T) -> T {
    if wish == T::default() { default } else { wish }
}

/// An application gets only the kinds of transfer that it names, and all that it can use if it
/// names none. A kind comes with all its directions, unless some of those are named.
pub fn caps(wished: u64, can_register: bool) -> u64 {
    let kinds = or(wished & KINDS, if can_register { KINDS } else { MESSAGES });
    let directions = |kind, all| if kinds & kind == 0 { 0 } else { or(wished & all, all) };
    or(wished, FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE)
        | kinds
        | directions(MESSAGES, FI_SEND | FI_RECV)
        | directions(MEMORY, FI_READ | FI_WRITE | INWARD)
        | REACH
}

fn domain(hints: &fi_domain_attr, has_memory: bool) -> fi_domain_attr {
    // A region belongs to one endpoint. Unless the application will say which, there is only one.
    let one_endpoint = has_memory && hints.mr_mode & FI_MR_ENDPOINT == 0;
    fi_domain_attr {
        threading: or(hints.threading, FI_THREAD_SAFE),
        control_progress: or(hints.control_progress, FI_PROGRESS_AUTO),
        data_progress: FI_PROGRESS_MANUAL,
        resource_mgmt: or(hints.resource_mgmt, FI_RM_ENABLED),
        av_type: or(hints.av_type, FI_AV_TABLE),
        mr_mode: mr_mode(hints.mr_mode, has_memory),
        mr_key_size: size_of::<u64>(),
        cq_data_size: size_of::<u32>(),
        cq_cnt: hints.cq_cnt.max(PLENTY),
        ep_cnt: if one_endpoint { 1 } else { hints.ep_cnt.max(PLENTY) },
        tx_ctx_cnt: hints.tx_ctx_cnt.max(PLENTY),
        rx_ctx_cnt: hints.rx_ctx_cnt.max(PLENTY),
        max_ep_tx_ctx: 1,
        max_ep_rx_ctx: 1,
        cntr_cnt: hints.cntr_cnt.max(PLENTY),
        mr_iov_limit: IOV_LIMIT,
        mr_cnt: hints.mr_cnt.max(PLENTY),
        caps: REACH,
        max_err_data: crate::domain::ERROR_TEXT_LIMIT,
        ..Default::default()
    }
}

/// Messages demand nothing of registration. The two oldest modes are names, not demands.
fn mr_mode(wished: c_int, has_memory: bool) -> c_int {
    match wished {
        FI_MR_BASIC | FI_MR_SCALABLE => wished,
        _ if has_memory => MR_MODE | wished & FI_MR_ENDPOINT,
        _ => 0,
    }
}
