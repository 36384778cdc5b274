//! Asks BERT for the word behind a mask.

use shadelate::{MaskFiller, Options};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let text = std::env::args().nth(1).unwrap_or("The dog [MASK] at the cat.".into());
    for guess in MaskFiller::new(&Options::default())?.fill(&text)?.concat() {
        println!("{:5.1}%  {}", 100.0 * guess.log_prob.exp(), guess.token);
    }
    Ok(())
}
