//! Some drivers compute cooperative matrices wrongly, so that kernel must earn its place.

use std::sync::Arc;

use super::{Gpu, GpuExecutor, Technique};
use crate::{
    Result,
    cpu::CpuExecutor,
    graph::{Activation, Contents, Dense, Graph, NoWeights, Op, Precision, Product, Row, Store, Values, Work},
};

impl Gpu {
    /// Lets f16 and int8 products use the matrix units, if the adapter has them and their kernel
    /// gives the CPU's result on it. This blocks for as long as the test takes.
    #[must_use]
    pub fn with_matrix_units(self) -> Self {
        // The kernel is laid out for one subgroup size, which the driver picks from a range.
        let sizes = self.info.subgroup_min_size as usize..=self.info.subgroup_max_size as usize;
        let subgroups = [32, 64, 16, 8].into_iter().filter(|size| sizes.contains(size));
        let candidates = self
            .fragments
            .iter()
            .flat_map(|&fragment| subgroups.clone().map(move |subgroup| Technique::Cooperative { fragment, subgroup }));
        let cooperative = candidates.filter(|&technique| self.fits(technique)).find(|&technique| {
            let trial = Self { cooperative: Some(technique), ..self.clone() }.forcing(technique);
            let verdict = pollster::block_on(agrees_with_cpu(trial));
            log::info!("self-test of {technique:?}: {verdict:?}");
            matches!(verdict, Ok(true))
        });
        Self { cooperative, ..self }
    }
}

async fn agrees_with_cpu(gpu: Gpu) -> Result<bool> {
    let (rows, inputs, outputs) = (70, 100, 130);
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = |count: usize| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>();

    let mut graph = Graph::default();
    let pass = graph.pass("self-test", rows);
    let x = graph.constant("x", [rows, inputs], &noise(rows * inputs));
    let values = Values::Given(noise(outputs * inputs).into());
    let dense =
        Dense { weights: graph.tensor("w", [outputs, inputs], Contents::Weights(values, Precision::F16)), bias: None };
    let out = graph.activations("out", [rows, outputs]);
    let product =
        Product { x, norm: None, dense, scale: 1.0, activation: Activation::Identity, store: Store::Write(out) };
    graph.push(pass, "product", Op::Product(product));

    let table = Row::table(&vec![Row::default(); rows]);
    let work = Work { writes: &[(graph[pass].rows, &table)], runs: &[(pass, rows)], read: (out, rows * outputs) };
    let graph = Arc::new(graph);
    let expected = CpuExecutor::load(Arc::clone(&graph), &NoWeights)?.run(&work, None);
    let mut executor = GpuExecutor::load(gpu, graph, &NoWeights).await?;
    executor.submit(&work, None)?;
    executor.wait();
    let found = executor.receive().await.expect("one submission is pending")?;
    // Inputs are rounded to 11 bits, and the outputs are near one.
    Ok(expected.iter().zip(found).all(|(&a, b)| (f32::from_bits(a) - f32::from_bits(b)).abs() < 4e-3))
}
