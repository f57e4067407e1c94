//! Messages between the processes of a parallel job, through shared memory and the Verve card.
