//! The simulated clock, for the layer that stands in for `MPI_Wtime`.

/// This process's simulated time, in seconds.
// SAFETY: no other library has a symbol of this name.
#[unsafe(no_mangle)]
extern "C" fn verve_simulated_seconds() -> f64 {
    verve::raw::simulated_time().as_secs_f64()
}
