use bytemuck::{Pod, Zeroable};

/// Stands in a token's place where there is none.
pub const NO_TOKEN: u32 = u32::MAX;

/// A run of entries in a cell table. Entry `j` is the cache cell that holds key and value `j`.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Span {
    /// The index of the first entry.
    pub first: u32,
    /// How many keys there are.
    pub count: u32,
}

/// All that differs between the rows of a pass. `shaders/lib/rows.wgsl` has the same layout.
#[repr(C)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Row {
    /// The token that this row stands for.
    pub token: u32,
    /// Its place in its sequence, from zero.
    pub position: u32,
    /// The cache cell for its own key and value.
    pub cell: u32,
    /// The keys of its own sequence. Rows whose spans start alike must have the same span.
    pub own: Span,
    /// The keys of the sentence that it translates.
    pub source: Span,
    /// Its sentence's place in the search state.
    pub slot: u32,
    /// The only token that may come next, or [`NO_TOKEN`].
    pub forced_token: u32,
    /// Not zero if no end token may come next.
    pub must_go_on: u32,
    /// With the position, it decides what sampling draws.
    pub seed: u32,
    /// If not zero, it replaces the length of the n-grams that may not come twice.
    pub ngram: u32,
}

impl Row {
    /// The size of a row's entry.
    pub const WORDS: usize = size_of::<Self>() / 4;

    /// The words of a row table that holds these rows.
    pub fn table(rows: &[Self]) -> Vec<u32> {
        [&[rows.len() as u32], bytemuck::cast_slice(rows)].concat()
    }

    /// The rows of a sequence from its start, each in the next of `cells`.
    pub fn sequence(
        tokens: &[u32],
        cells: impl Iterator<Item = u32>,
        own: Span,
        source: Span,
    ) -> impl Iterator<Item = Self> {
        let row = move |((position, &token), cell)| Self { token, position, cell, own, source, ..Self::default() };
        (0..).zip(tokens).zip(cells).map(row)
    }

    /// The live rows of a row table.
    pub fn live(table: &[u32]) -> &[Self] {
        bytemuck::cast_slice(&table[1..][..table[0] as usize * Self::WORDS])
    }
}
