//! Where a matmul's results go.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use half::{f16, slice::HalfFloatSliceExt};

use super::{
    microkernel::{Line, PANEL},
    team::Parts,
};
use crate::graph::Row;

/// What a result does to a [`Destination`].
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Write,
    Add,
    Multiply,
    /// Writes at the row's KV slot.
    Cache {
        is_half: bool,
    },
}

/// A tensor that takes the next `width` features.
pub struct Destination<'a> {
    pub tensor: Parts<'a, f32>,
    pub width: usize,
    pub combine: Combine,
}

/// Of the rows that name one KV slot, only the last has it, so that no two threads write there.
pub fn unique_kv_slots(rows: &[Row]) -> Vec<Option<u32>> {
    let mut order: Vec<(u32, usize)> = rows.iter().map(|row| row.kv_slot).zip(0..).collect();
    order.sort_unstable();
    let mut kv_slots = vec![None; rows.len()];
    for &(kv_slot, row) in order.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last) {
        kv_slots[row] = Some(kv_slot);
    }
    kv_slots
}

/// The destinations of a panel's features, each with the first lane that it takes and its own columns for them.
#[inline(always)]
pub fn parts_of<'a, 'b>(
    destinations: &'a [Destination<'b>],
    features: Range<usize>,
) -> impl Iterator<Item = (&'a Destination<'b>, usize, Range<usize>)> {
    let mut next = 0;
    destinations.iter().filter_map(move |to| {
        let first = next;
        next += to.width;
        let (start, end) = (features.start.max(first), features.end.min(next));
        (start < end).then(|| (to, start - features.start, start - first..end - first))
    })
}

impl Destination<'_> {
    /// The words that take some columns of a row's results.
    #[inline(always)]
    pub fn place(&self, row: usize, kv_slots: &[Option<u32>], columns: &Range<usize>) -> Option<Range<usize>> {
        let (row, halvings) = match self.combine {
            Combine::Cache { is_half } => (kv_slots[row]? as usize, u8::from(is_half)),
            _ => (row, 0),
        };
        Some((row * self.width + columns.start) >> halvings..(row * self.width + columns.end) >> halvings)
    }
}

impl Combine {
    #[inline(always)]
    pub fn apply(self, results: &[f32], out: &mut [f32]) {
        match (self, Line::<f32>::try_from(results)) {
            (Self::Cache { is_half: true }, _) => cast_slice_mut::<_, f16>(out).convert_from_f32_slice(results),
            // A copy of a whole line has a known length and cannot overlap `out`, so it is moved as vectors.
            (Self::Write | Self::Cache { .. }, Ok(line)) => out[..PANEL].copy_from_slice(&line),
            (_, Ok(line)) => {
                let mut combined: Line<f32> = *out.first_chunk().expect("it is as long as the results");
                self.apply_to_floats(&line, &mut combined);
                out[..PANEL].copy_from_slice(&combined);
            }
            _ => self.apply_to_floats(results, out),
        }
    }

    #[inline(always)]
    fn apply_to_floats(self, results: &[f32], out: &mut [f32]) {
        let pairs = out.iter_mut().zip(results);
        match self {
            Self::Write | Self::Cache { .. } => pairs.for_each(|(out, result)| *out = *result),
            Self::Add => pairs.for_each(|(out, result)| *out += result),
            Self::Multiply => pairs.for_each(|(out, result)| *out *= result),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_row_of_a_kv_slot_writes_it() {
        let rows = [7, 3, 7, 9, 7, 3].map(|kv_slot| Row { kv_slot, ..Row::default() });
        assert_eq!(unique_kv_slots(&rows), [None, None, None, Some(9), Some(7), Some(3)]);
    }
}
