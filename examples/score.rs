//! Ranks translations of a sentence by their log-probability.

use shadelate::{Options, Scorer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pairs = ["La porte est ouverte.", "La porte est fermée.", "Le porte sont ouvert."]
        .map(|text| ("The door is open.", text));
    for score in Scorer::new(&Options::pair("en", "fr"))?.score_all(&pairs)? {
        println!("{:7.2}  {}", score.log_prob, score.text);
    }
    Ok(())
}
