//! Summarises a short report with T5.

use shadelate::{Options, Summarizer};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let report = "The town's old bridge will close for six weeks from Monday while its deck is replaced. \
        Buses will be sent along the ring road, which adds about ten minutes to each journey. Shop owners \
        near the river fear that they will lose trade, and have asked the council for free parking.";
    let mut summarizer = Summarizer::new(&Options::model("google-t5/t5-small"))?;
    println!("{}", summarizer.summarize(report)?.text);
    Ok(())
}
