//! Compares sentences by the cosines of their vectors.

use shadelate::{Embedder, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let texts = ["The dog barked at the cat.", "A puppy growled at a kitten.", "Interest rates rose again."];
    let vectors = Embedder::new(&Options::default())?.embed_all(&texts)?;
    for (text, vector) in texts.iter().zip(&vectors) {
        let cosine: f32 = vector.iter().zip(&vectors[0]).map(|(a, b)| a * b).sum();
        println!("{cosine:5.2}  {text}");
    }
    Ok(())
}
