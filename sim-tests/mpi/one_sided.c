// one_sided created|allocated|dynamic ROUNDS: each rank makes ROUNDS puts, gets and atomic additions
// on the rank half-way round the job, which is on the other of two nodes, and checks each result.

#include <assert.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

// Makes a window over `*words`, and returns where they start in the window of rank `target`.
static MPI_Aint expose(const char *flavor, long **words, MPI_Aint size, int target, MPI_Win *window) {
    // Without these, MPICH keeps atomics and dynamic windows off the card.
    MPI_Info hints;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "accumulate_ops", "same_op");
    MPI_Info_set(hints, "coll_attach", "true");

    if (strcmp(flavor, "allocated") == 0) {
        MPI_Win_allocate(size, 1, hints, MPI_COMM_WORLD, words, window);
        return 0;
    }
    *words = malloc(size);
    if (strcmp(flavor, "created") == 0) {
        MPI_Win_create(*words, size, 1, hints, MPI_COMM_WORLD, window);
        return 0;
    }

    MPI_Aint mine, theirs;
    MPI_Win_create_dynamic(hints, MPI_COMM_WORLD, window);
    MPI_Win_attach(*window, *words, size);
    MPI_Get_address(*words, &mine);
    MPI_Sendrecv(&mine, 1, MPI_AINT, target, 0, &theirs, 1, MPI_AINT, target, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    return theirs;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int target = (rank + ranks / 2) % ranks, rounds = atoi(argv[2]);

    long *words, one = 1;
    MPI_Win window;
    MPI_Aint mailbox = expose(argv[1], &words, 2 * sizeof(long), target, &window);
    MPI_Aint counter = mailbox + sizeof(long);
    words[0] = words[1] = 0;
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock_all(0, window);
    for (long round = 0; round < rounds; round++) {
        long sent = round * ranks + rank, fetched, ticket;
        MPI_Put(&sent, 1, MPI_LONG, target, mailbox, 1, MPI_LONG, window);
        MPI_Win_flush(target, window);
        MPI_Get(&fetched, 1, MPI_LONG, target, mailbox, 1, MPI_LONG, window);
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, target, counter, MPI_SUM, window);
        MPI_Win_flush(target, window);
        assert(fetched == sent && ticket == round);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window);
    assert(words[0] == (rounds - 1) * ranks + target && words[1] == rounds);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    MPI_Finalize();
}
