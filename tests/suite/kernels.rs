//! Every shader and variant against the CPU reference.

use std::sync::Arc;

use shadelate::{
    Device, Executor,
    gpu::Gpu,
    graph::{Dense, Graph, NoWeights, Op, Row, Work},
    inspect::{Check, ProductShape},
};

use crate::{Suite, add, support::assert_contains};

/// Without optional features, these include other files than they do with them.
const DIFFER_WHEN_PORTABLE: [&str; 10] = [
    "sample",
    "token_score",
    "norm",
    "softmax",
    "cross_attention",
    "top_k",
    "matvec 4",
    "matmul_simd 8x64",
    "attention_decode",
    "attention_tiled",
];

pub fn add(suite: &mut Suite) {
    match suite.gpus.clone() {
        Some([native, portable]) => {
            for (profile, gpu) in [("native", native.with_matrix_units()), ("portable", portable)] {
                let wanted = |check: &Check| profile == "native" || DIFFER_WHEN_PORTABLE.contains(&check.name.as_str());
                for check in Check::all(&gpu).into_iter().filter(wanted) {
                    let gpu = gpu.clone();
                    suite.test(&format!("kernels::{profile}::{}", check.name.replace(' ', "_")), move || {
                        let verdict = check.run(&gpu, 1);
                        assert_eq!(verdict.failure, None);
                        assert!(verdict.cases > 0);
                    });
                }
            }
        }
        None => suite.on_gpu("kernels::every_shader", |_| unreachable!()),
    }
    add!(suite.on_gpu: a_matrix_larger_than_one_binding);
    add!(suite.test: a_misshapen_graph_is_refused);
}

fn a_matrix_larger_than_one_binding(gpu: Gpu) {
    let case = ProductShape::plain(2, 1024, 33_000).case(1);
    case.compare(&gpu.with_binding_limit(128 << 20)).unwrap().unwrap();
}

fn a_misshapen_graph_is_refused() {
    let load = |out_width: usize| {
        let mut graph = Graph::default();
        let pass = graph.pass("pass", 1);
        let (x, out) = (graph.constant("x", [1, 2], &[1.0, 2.0]), graph.activations("out", [1, out_width]));
        let dense = Dense { weights: graph.weights("w", [1, 2], &[3.0, 4.0]), bias: None };
        graph.push(pass, "layer", Op::Linear { x, dense, out });
        let writes = [(graph[pass].rows, &Row::table(&[Row::default()])[..])];
        let mut executor = pollster::block_on(Executor::load(&Device::Cpu, Arc::new(graph), &NoWeights))?;
        executor.run(&Work { writes: &writes, runs: &[(pass, 1)], read: (out, 1) })
    };
    assert_eq!(load(1).unwrap(), [11f32.to_bits()]);
    assert_contains(&load(2).unwrap_err().to_string(), "layer: out is [1, 2]");
}
