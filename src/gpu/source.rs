//! Joins shader files into one WGSL module.
//!
//! A kernel's own file comes first, so that its line numbers hold; then the files that it names
//! after `// include:`, and last its constants. The one other directive is `// unroll`.

use std::{
    fmt::Write,
    hash::{DefaultHasher, Hash, Hasher},
};

macro_rules! embed {
    ($($folder:ident: [$($name:ident),*],)*) => {
        &[$($((
            concat!(stringify!($folder), "/", stringify!($name), ".wgsl"),
            include_str!(concat!("../../shaders/", stringify!($folder), "/", stringify!($name), ".wgsl")),
        )),*),*]
    };
}

const FILES: &[(&str, &str)] = embed! {
    lib: [
        activation, attention, bias, candidates, choice, dense, end_tokens, fragment_8, fragment_16, grid, lanes_alone, lanes_shuffled,
        logit_rules, norm, query_key, reduce, reduce_subgroups, reduce_tree, rows, score, sentences, softmax,
        weights, weights_f16, weights_f32, weights_f32_wide, weights_int8
    ],
    stages: [
        cache_write, concat, cross_attention, embed, ffn, linear, norm, pool, positional_add, qk_scores, residual, rotary,
        softmax, vocab_projection, weighted_sum
    ],
    fused: [
        attention, attention_decode, attention_serial, attention_tiled, matmul_cooperative, matmul_simd,
        matmul_tiled, matvec, product
    ],
    search: [beam_step, patch, penalize, sample, schedule, summarize, token_score, top_k],
    probes: [multiply_add],
};

/// Changes whenever a shader does.
pub(crate) fn fingerprint() -> u64 {
    let mut hasher = DefaultHasher::new();
    FILES.hash(&mut hasher);
    hasher.finish()
}

/// A value as WGSL spells it.
pub trait Literal {
    fn literal(self) -> String;
}

impl Literal for usize {
    fn literal(self) -> String {
        format!("{self}u")
    }
}

impl Literal for u32 {
    fn literal(self) -> String {
        format!("{self}u")
    }
}

impl Literal for f32 {
    fn literal(self) -> String {
        format!("{self:e}f")
    }
}

impl Literal for bool {
    fn literal(self) -> String {
        self.to_string()
    }
}

impl Literal for Vec<u32> {
    fn literal(self) -> String {
        format!("array({})", self.into_iter().map(Literal::literal).collect::<Vec<_>>().join(", "))
    }
}

/// One variant of a shader: all that its text depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Shader {
    /// Its file under `shaders/`.
    pub file: String,
    pub constants: Vec<(&'static str, String)>,
    /// What `{name}` stands for in the name of an included file.
    pub choices: Vec<(&'static str, String)>,
}

impl Shader {
    pub fn wgsl(&self) -> String {
        let mut wgsl = String::new();
        let mut files = vec![self.file.clone()];
        let mut next = 0;
        while let Some(file) = files.get(next) {
            let (_, text) = FILES.iter().find(|(name, _)| name == file).unwrap_or_else(|| panic!("no shader {file}"));
            wgsl += &self.unroll(&text.lines().collect::<Vec<_>>()).join("\n");
            wgsl.push('\n');
            for pattern in
                text.lines().filter_map(|line| line.strip_prefix("// include:")).flat_map(str::split_whitespace)
            {
                let choose = |name: String, (key, value): &(_, String)| name.replace(&format!("{{{key}}}"), value);
                let included = self.choices.iter().fold(pattern.to_owned(), choose);
                if !files.contains(&included) {
                    files.push(included);
                }
            }
            next += 1;
        }
        for (name, value) in &self.constants {
            writeln!(wgsl, "const {name} = {value};").expect("a string takes any text");
        }
        wgsl
    }

    /// Writes out each `for (var i = 0u; i < COUNT; i++) { // unroll` on its first line, and
    /// leaves its other lines blank. Arrays indexed only by constants can live in registers.
    fn unroll(&self, lines: &[&str]) -> Vec<String> {
        let mut out = Vec::with_capacity(lines.len());
        while let Some(line) = lines.get(out.len()) {
            let Some((variable, count)) = self.unrolled_loop(line) else {
                out.push((*line).to_owned());
                continue;
            };
            let closing = format!("{}}}", &line[..line.len() - line.trim_start().len()]);
            let rest = &lines[out.len() + 1..];
            let length = rest.iter().position(|line| *line == closing).expect("a loop ends at its own indentation");
            let body = self.unroll(&rest[..length]);
            let code: Vec<&str> = body.iter().map(|line| line.split("//").next().unwrap_or_default().trim()).collect();
            let code = code.join(" ");
            out.push((0..count).map(|index| format!("{{ const {variable} = {index}u; {code} }}")).collect());
            out.resize(out.len() + length + 1, String::new());
        }
        out
    }

    fn unrolled_loop<'a>(&self, line: &'a str) -> Option<(&'a str, usize)> {
        let head = line.strip_suffix("{ // unroll")?.trim_start().strip_prefix("for (var ")?;
        let (variable, _) = head.split_once(' ')?;
        let (bound, _) = head.split_once(" < ")?.1.split_once(';')?;
        let value = self.constants.iter().find(|(name, _)| *name == bound).map_or(bound, |(_, value)| value);
        Some((variable, value.trim_end_matches('u').parse().ok()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unrolling_nests_and_keeps_line_numbers() {
        let shader = Shader { file: String::new(), constants: vec![("N", "2u".into())], choices: Vec::new() };
        let lines = [
            "for (var i = 0u; i < N; i++) { // unroll",
            "    for (var j = 0u; j < 1u; j++) { // unroll",
            "        f(i, j); // why",
            "    }",
            "}",
            "after();",
        ];
        let out = shader.unroll(&lines);
        let expected = "{consti=0u;{constj=0u;f(i,j);}}{consti=1u;{constj=0u;f(i,j);}}";
        assert_eq!(out[0].replace(' ', ""), expected);
        assert_eq!(out[1..], ["", "", "", "", "after();"]);
    }

    #[test]
    fn every_shader_file_is_embedded() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("shaders");
        let count = |folder: &str| root.join(folder).read_dir().unwrap().count();
        assert_eq!(FILES.len(), ["lib", "stages", "fused", "search", "probes"].map(count).iter().sum::<usize>());
    }
}
