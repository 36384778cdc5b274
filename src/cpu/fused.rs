//! The fused product, as the stages that it replaces.

use super::{activation::activate, attention::cache_write, layers, memory::Memory};
use crate::graph::{NormKind, Product, Row, Store};

pub fn product(memory: &mut Memory, rows: &[Row], product: &Product) {
    let count = rows.len();
    let outputs = memory.matrix(product.dense.weights).outputs;
    let compute = |memory: &Memory, out: &mut [f32]| {
        let x = memory.rows(product.x, count);
        let normed = product.norm.map(|norm| {
            let mut normed = vec![0.0; x.len()];
            layers::norm(x, NormKind::Rms, memory.read(norm.gain), None, norm.epsilon, &mut normed);
            normed
        });
        layers::linear(normed.as_deref().unwrap_or(x), memory.dense(product.dense), product.scale, out);
        activate(product.activation, out);
    };
    let result = |memory: &Memory| {
        let mut result = vec![0.0; count * outputs];
        compute(memory, &mut result);
        result
    };

    match product.store {
        Store::Write(out) => memory.write_rows(out, count, compute),
        Store::Add(out) => memory.write_rows(out, count, |memory, out| layers::residual(&result(memory), out)),
        Store::Multiply(out) => memory.write_rows(out, count, |memory, out| layers::multiply(&result(memory), out)),
        Store::Cache { queries, keys, values } => {
            let (result, width) = (result(memory), memory.width(keys));
            let part = |start: usize, width: usize| result.chunks(outputs).map(move |row| &row[start..][..width]);
            if let Some(queries) = queries {
                memory.write_rows(queries, count, |_, queries| {
                    let width = outputs - 2 * width;
                    queries.chunks_mut(width).zip(part(0, width)).for_each(|(to, from)| to.copy_from_slice(from));
                });
            }
            memory.write(keys, |_, cache| cache_write(rows, part(outputs - 2 * width, width), cache));
            memory.write(values, |_, cache| cache_write(rows, part(outputs - width, width), cache));
        }
    }
}
