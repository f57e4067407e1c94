//! `MPI_Dist_graph_create`, for MPICH.
//!
//! MPICH's own sizes each batch of edges by a probe of any source, and then receives from any
//! source. A rank's messages to itself bypass the provider, so the two can pick different batches,
//! and edges are lost or made up. Here the edges travel by an all-to-all instead.

use std::ffi::c_int;
use std::iter;

use crate::mpi::{self, Array, Handle, Result, Slot, mpich};

/// Its source, destination and weight.
type Edge = [c_int; 3];

/// The edges that one rank contributes, as the program gives them.
pub struct Contribution {
    pub count: c_int,
    pub sources: Array,
    pub degrees: Array,
    pub destinations: Array,
    pub weights: Array,
}

impl Contribution {
    /// None if a count is negative or an array is missing.
    fn edges(&self) -> Option<Vec<Edge>> {
        let count = self.count.try_into().ok()?;
        let mut sources = Vec::new();
        for (&source, &degree) in iter::zip(self.sources.first(count)?, self.degrees.first(count)?)
        {
            sources.extend(iter::repeat_n(source, degree.try_into().ok()?));
        }
        let destinations = self.destinations.first(sources.len())?;
        let weights = if self.is_weighted() { self.weights.first(sources.len())? } else { &[] };
        let edge = |at| [sources[at], destinations[at], weights.get(at).copied().unwrap_or(0)];
        Some((0..sources.len()).map(edge).collect())
    }

    fn is_weighted(&self) -> bool {
        self.weights != Array::unweighted()
    }

    /// For each rank, the edges that start or end at it.
    fn by_rank(&self, ranks: c_int) -> Result<Vec<Vec<Edge>>> {
        let mut batches = vec![Vec::new(); ranks as usize];
        for edge @ [source, destination, _] in self.edges().ok_or(mpich::ERR_ARG)? {
            for end in iter::once(source).chain((destination != source).then_some(destination)) {
                batches.get_mut(end as usize).ok_or(mpich::ERR_RANK)?.push(edge);
            }
        }
        Ok(batches)
    }
}

pub fn create(
    comm: Handle,
    mine: Contribution,
    info: Handle,
    reorder: c_int,
    graph: Slot,
) -> Result {
    let (mut rank, mut ranks, mut is_inter) = (0, 0, 0);
    mpi::comm_rank(comm, &mut rank)?;
    mpi::comm_size(comm, &mut ranks)?;
    mpi::comm_test_inter(comm, &mut is_inter)?;
    let batches = if is_inter == 0 { mine.by_rank(ranks) } else { Err(mpich::ERR_COMM) };
    let batches = batches.map_err(|code| mpi::raise(comm, code))?;

    let (mut inward, mut outward) = <((Vec<_>, Vec<_>), (Vec<_>, Vec<_>))>::default();
    for [source, destination, weight] in mpi::exchange(&batches, comm)? {
        inward.extend((destination == rank).then_some((source, weight)));
        outward.extend((source == rank).then_some((destination, weight)));
    }

    let ((sources, in_weights), (destinations, out_weights)) = (&inward, &outward);
    let weights = |list| if mine.is_weighted() { Array::of(list) } else { Array::unweighted() };
    mpi::dist_graph_create_adjacent(
        comm,
        sources.len() as c_int,
        Array::of(sources),
        weights(in_weights),
        destinations.len() as c_int,
        Array::of(destinations),
        weights(out_weights),
        info,
        reorder,
        graph,
    )
}
