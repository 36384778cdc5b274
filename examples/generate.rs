//! Continues a prompt with GPT-2, and prints the text as it comes.

use std::io::Write;

use shadelate::{Generator, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = std::env::args().nth(1).unwrap_or("The dog barked at the cat, and".into());
    let options = Options { max_tokens: Some(40), top_p: Some(0.9), seed: Some(1), ..Options::default() };
    let mut out = std::io::stdout();
    write!(out, "{prompt}")?;
    Generator::new(&options)?.stream(&prompt, |piece| -> Result<(), Box<dyn std::error::Error>> {
        write!(out, "{piece}")?;
        Ok(out.flush()?)
    })?;
    println!();
    Ok(())
}
