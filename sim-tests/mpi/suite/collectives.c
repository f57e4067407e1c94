// Collectives give what their serial definitions give.

#include <stdlib.h>

#include "suite.h"

static const int COUNTS[] = {1, 300, 20000};

static int sum_of_ranks_below(int end) { return end * (end - 1) / 2; }

static void a_broadcast_reaches_all_from_any_root(void) {
    for (int root = 0; root < ranks; root++) {
        for (int i = 0; i < LENGTH(COUNTS); i++) {
            unsigned char *data = rank == root ? pattern(COUNTS[i], root) : blank(COUNTS[i]);
            MPI_Bcast(data, COUNTS[i], MPI_BYTE, root, WORLD);
            CHECK(holds_pattern(data, COUNTS[i], root));
            free(data);
        }
    }
}

static void reductions_add_up(void) {
    for (int i = 0; i < LENGTH(COUNTS); i++) {
        int count = COUNTS[i], *terms = calloc(count, sizeof(int)), *sums = calloc(count, sizeof(int));
        for (int at = 0; at < count; at++) terms[at] = at + rank;
        MPI_Allreduce(terms, sums, count, MPI_INT, MPI_SUM, WORLD);
        for (int at = 0; at < count; at++) CHECK(sums[at] == at * ranks + sum_of_ranks_below(ranks));
        MPI_Scan(terms, sums, count, MPI_INT, MPI_SUM, WORLD);
        for (int at = 0; at < count; at++)
            CHECK(sums[at] == at * (rank + 1) + sum_of_ranks_below(rank + 1));
        MPI_Reduce(terms, sums, count, MPI_INT, MPI_MAX, ranks - 1, WORLD);
        for (int at = 0; rank == ranks - 1 && at < count; at++) CHECK(sums[at] == at + ranks - 1);
        free(terms);
        free(sums);
    }
}

static void gathered_blocks_stand_in_rank_order(void) {
    for (int i = 0; i < LENGTH(COUNTS); i++) {
        int size = COUNTS[i];
        unsigned char *mine = pattern(size, rank), *all = blank(size * ranks), *back = blank(size);
        MPI_Allgather(mine, size, MPI_BYTE, all, size, MPI_BYTE, WORLD);
        for (int from = 0; from < ranks; from++) CHECK(holds_pattern(all + from * size, size, from));
        MPI_Scatter(all, size, MPI_BYTE, back, size, MPI_BYTE, 1, WORLD);
        CHECK(holds_pattern(back, size, rank));
        free(mine);
        free(all);
        free(back);
    }
}

static void all_to_all_transposes(void) {
    for (int i = 0; i < LENGTH(COUNTS); i++) {
        int count = COUNTS[i] / 4 + 1, total = count * ranks;
        int *outbox = calloc(total, sizeof(int)), *inbox = calloc(total, sizeof(int));
        for (int at = 0; at < total; at++) outbox[at] = rank * total + at;
        MPI_Alltoall(outbox, count, MPI_INT, inbox, count, MPI_INT, WORLD);
        for (int at = 0; at < total; at++)
            CHECK(inbox[at] == at / count * total + rank * count + at % count);
        free(outbox);
        free(inbox);
    }
}

static void collectives_on_two_communicators_overlap(void) {
    int one = 1, alike, all;
    MPI_Comm same_parity;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_split(WORLD, rank % 2, -rank, &same_parity);
    MPI_Iallreduce(&one, &alike, 1, MPI_INT, MPI_SUM, same_parity, &requests[0]);
    MPI_Iallreduce(&one, &all, 1, MPI_INT, MPI_SUM, WORLD, &requests[1]);
    MPI_Waitall(2, requests, statuses);
    CHECK(alike == (ranks + 1 - rank % 2) / 2 && all == ranks);
    MPI_Comm_free(&same_parity);
}

// Every rank names a loop on itself and two edges to the next, so it hears of unequal numbers of
// edges from itself and from its neighbour. An edge's weight tells it from all others.
static void a_graph_has_the_edges_that_ranks_gave(void) {
    enum { DEGREE = 3 };
    for (int round = 0; round < 8; round++) {
        int degree = DEGREE, ends[DEGREE] = {next, rank, next}, weighted = round % 2;
        int weights[DEGREE] = {rank * DEGREE, rank * DEGREE + 1, rank * DEGREE + 2};
        // Through a variable, since GCC warns of the address that Open MPI uses for this.
        int *volatile given = weighted ? weights : MPI_UNWEIGHTED;
        MPI_Comm graph;
        MPI_Dist_graph_create(WORLD, 1, &rank, &degree, ends, given, MPI_INFO_NULL, 0, &graph);

        int in_degree, out_degree, has_weights;
        MPI_Dist_graph_neighbors_count(graph, &in_degree, &out_degree, &has_weights);
        CHECK(in_degree == DEGREE && out_degree == DEGREE && has_weights == weighted);
        int from[DEGREE], in[DEGREE], to[DEGREE], out[DEGREE], seen_in = 0, seen_out = 0;
        MPI_Dist_graph_neighbors(graph, DEGREE, from, in, DEGREE, to, out);
        for (int i = 0; i < DEGREE; i++) {
            CHECK(from[i] == rank || from[i] == previous);
            CHECK(to[i] == rank || to[i] == next);
            if (!weighted) continue;
            CHECK(in[i] / DEGREE == from[i] && (in[i] % DEGREE == 1) == (from[i] == rank));
            CHECK(out[i] / DEGREE == rank && ends[out[i] % DEGREE] == to[i]);
            seen_in |= 1 << in[i] % DEGREE;
            seen_out |= 1 << out[i] % DEGREE;
        }
        CHECK(!weighted || (seen_in == 7 && seen_out == 7));
        MPI_Comm_free(&graph);
    }
}

const struct test_case collective_cases[] = {
    CASE(a_broadcast_reaches_all_from_any_root),
    CASE(reductions_add_up),
    CASE(gathered_blocks_stand_in_rank_order),
    CASE(all_to_all_transposes),
    CASE(collectives_on_two_communicators_overlap),
    CASE(a_graph_has_the_edges_that_ranks_gave),
    {0},
};
