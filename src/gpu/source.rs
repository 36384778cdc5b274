//! Joins shader files into one WGSL module.
//!
//! A kernel's own file comes first, so that its line numbers hold; then the files that it names
//! after `// include:`, and last its constants. The one other directive is `// unroll`.

use std::fmt::Write;

use super::files::Files;
use crate::{Error, Result};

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

/// A whole module.
pub struct Joined {
    pub wgsl: String,
    /// The files in it, each with its number of lines.
    pub files: Vec<(String, usize)>,
}

impl Joined {
    /// The file, line and text at some bytes of the module.
    pub fn locate(&self, span: naga::Span, files: &Files) -> Option<String> {
        let place = span.is_defined().then(|| span.location(&self.wgsl))?;
        let mut line = place.line_number as usize;
        let text = self.wgsl.lines().nth(line - 1)?.trim();
        for (name, lines) in &self.files {
            if line <= *lines {
                return Some(format!("{}:{line}:{}: {text}", files.path(name), place.line_position));
            }
            line -= lines;
        }
        Some(format!("a constant from the host: {text}"))
    }
}

impl Shader {
    pub fn join(&self, files: &Files, unrolled: bool) -> Result<Joined> {
        let mut joined = Joined { wgsl: String::new(), files: vec![(self.file.clone(), 0)] };
        let mut next = 0;
        while let Some((file, length)) = joined.files.get_mut(next) {
            let lines: Vec<&str> = files.text(file).unwrap_or_default().lines().map(str::trim_end).collect();
            joined.wgsl += &if unrolled { self.unroll(&lines).join("\n") } else { lines.join("\n") };
            joined.wgsl.push('\n');
            *length = lines.len().max(1);
            let path = files.path(file);
            for (number, line) in (1..).zip(lines) {
                for pattern in line.strip_prefix("// include:").unwrap_or_default().split_whitespace() {
                    let choose = |name: String, (key, value): &(_, String)| name.replace(&format!("{{{key}}}"), value);
                    let included = self.choices.iter().fold(pattern.to_owned(), choose);
                    if files.text(&included).is_none() {
                        return Err(Error::Shader(format!(
                            "there is no {included} to include\n  {path}:{number}: {line}"
                        )));
                    }
                    if joined.files.iter().all(|(name, _)| *name != included) {
                        joined.files.push((included, 0));
                    }
                }
            }
            next += 1;
        }
        for (name, value) in &self.constants {
            writeln!(joined.wgsl, "const {name} = {value};").expect("a string takes any text");
        }
        Ok(joined)
    }

    /// Writes out each `for (var i = 0u; i < COUNT; i++) { // unroll` on its first line, and
    /// leaves its other lines blank. Arrays indexed only by constants can live in registers.
    fn unroll(&self, lines: &[&str]) -> Vec<String> {
        let mut out = Vec::with_capacity(lines.len());
        while let Some(line) = lines.get(out.len()) {
            let rest = &lines[out.len() + 1..];
            let Some(((variable, count), length)) =
                self.unrolled_loop(line).and_then(|head| Some((head, body_length(rest)?)))
            else {
                out.push((*line).to_owned());
                continue;
            };
            let code: Vec<String> = self.unroll(&rest[..length]).iter().map(|line| code(line).to_owned()).collect();
            let code = code.join(" ");
            out.push((0..count).map(|index| format!("{{ const {variable} = {index}u; {code} }}")).collect());
            out.resize(out.len() + length + 1, String::new());
        }
        out
    }

    /// Only a loop of exactly this form is unrolled, so an edited one keeps its meaning.
    fn unrolled_loop<'a>(&self, line: &'a str) -> Option<(&'a str, usize)> {
        let head = line.strip_suffix("{ // unroll")?.trim_start().strip_prefix("for (var ")?;
        let (variable, _) = head.split_once(' ')?;
        let bound = head
            .strip_prefix(&format!("{variable} = 0u; {variable} < "))?
            .strip_suffix(&format!("; {variable}++) "))?;
        let value = self.constants.iter().find(|(name, _)| *name == bound).map_or(bound, |(_, value)| value);
        Some((variable, value.trim_end_matches('u').parse().ok().filter(|&count| count <= MOST_UNROLLED)?))
    }
}

const MOST_UNROLLED: usize = 256;

fn code(line: &str) -> &str {
    line.split("//").next().unwrap_or_default().trim()
}

/// The lines before the one that holds only the brace that closes a block.
fn body_length(lines: &[&str]) -> Option<usize> {
    let mut depth = 1;
    let closes = |line: &&str| {
        depth += code(line).matches('{').count() as isize - code(line).matches('}').count() as isize;
        depth <= 0
    };
    lines.iter().position(closes).filter(|&length| code(lines[length]) == "}")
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
}
