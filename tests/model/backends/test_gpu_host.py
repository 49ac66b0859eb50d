"""The parts of the CUDA back end that need neither a device nor Triton: its table and its sizes."""

import numpy as np
import pytest

from heedful_model.backends.base import fixed_cost
from heedful_model.backends.batch import BatchBuilder, Queries, Query
from heedful_model.backends.cuda import sizes
from heedful_model.backends.cuda.table import CROSS_TILE, Table, Tiles, split
from heedful_model.checkpoint.architecture import Architecture, Stack

GIB = 1 << 30
BUCKETS = sizes.BUCKETS  # which the interpreter's tests make smaller
T5_SMALL = Architecture("t5", 32128, Stack(6, 8, 64, 2048, 512), Stack(6, 8, 64, 2048, 512))
NLLB = Architecture("m2m_100", 256206, Stack(12, 16, 64, 4096, 1024), Stack(12, 16, 64, 4096, 1024))


@pytest.mark.parametrize("seed", range(5))
def test_a_table_gives_each_row_its_keys_and_holds_no_other_slot(seed):
    rng = np.random.default_rng(seed)
    builder, counts = BatchBuilder(), rng.choice([1, 1, 4, 40], 9).tolist()
    for rows in counts:
        builder.add([0] * rows, rng.choice(100_000, rows + rng.integers(50)).tolist())
        builder.add_source(rows, rng.choice(100_000, 1 + rng.integers(50)).tolist())
    batch = builder.build()
    slots, own, source = batch.slots, [*batch.runs.each()], [*batch.source_runs.each()]
    table, size = Table.for_decoder(batch, Queries.of([Query(0)]), 10), sum(counts) + 3
    table.pack(packed := np.full(table.length(size), -7), size, spare_slot=-1)
    sections = split(packed, size)

    def keys_by_row(tiles):
        found = []
        for rows, first_row, keys, first_key, *_ in tiles.reshape(size, len(Tiles._fields)):
            assert not rows or (first_row == len(found) and rows <= CROSS_TILE)
            found += [sections.lists[first_key:][:keys].tolist()] * rows
        return found

    def named(run, hidden=0):
        return slots[run.first_key :][: run.keys - hidden].tolist()

    pasts = [named(run, later) for run in own for later in reversed(range(run.rows))]
    assert keys_by_row(sections.tiles) == pasts
    assert keys_by_row(sections.source_tiles) == [named(x) for x in source for _ in range(x.rows)]
    assert sections.own_slots.tolist() == [past[-1] for past in pasts] + [-1] * 3
    assert len(sections.lists) == sum(run.keys for run in own + source)


@pytest.mark.parametrize(
    ("architecture", "slots", "work_bytes", "rows", "tokens"),
    [
        (T5_SMALL, 900_000, 1.5 * GIB, 2048, 8192),
        (T5_SMALL, 40_000, 1.5 * GIB, 512, 8192),
        (NLLB, 900_000, 4 * GIB, 1280, 8192),
        (NLLB, 900_000, GIB / 8, 256, 2048),
        (NLLB, 100, 0, 256, 512),
    ],
)
def test_passes_are_as_large_as_memory_allows(
    architecture, slots, work_bytes, rows, tokens, monkeypatch
):
    monkeypatch.setattr(sizes, "BUCKETS", BUCKETS)
    chosen = sizes.choose_sizes(architecture, 2, slots, int(work_bytes))
    assert (chosen.max_rows, chosen.decoder_buckets[-1]) == (rows, rows)
    assert chosen.encoder_buckets[-1] == tokens


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [((404e-6, 1424e-6), 400), ((1e-3, 1e-3), 1024), ((2e-3, 1e-3), 1024), ((1e-6, 1), 6)],
)
def test_the_fixed_cost_of_a_pass_is_counted_in_rows(seconds, expected):
    assert fixed_cost((4, 1024), seconds, 6, 1024) == pytest.approx(expected)
