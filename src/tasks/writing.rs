//! What the blocking tasks that write text share: a session, and the settings of their calls.

use super::loading;
use crate::{
    Cancel, Error, Event, Generated, Options, Result, Search, Session,
    checkpoint::Checkpoint,
    future::block_on,
    session::{Codec, Request, Settings, Task},
};

#[derive(Debug)]
pub struct Writing {
    pub session: Session,
    pub settings: Settings,
    cancel: Cancel,
}

impl Writing {
    pub async fn load<T>(
        options: &Options,
        task: Task,
        more: impl AsyncFn(&Checkpoint) -> Result<T>,
    ) -> Result<(Self, T)> {
        let (device, clock) = loading::open_device(options).await?;
        let (loaded, search) = (loading::load_with(options, task, more).await?, options.search());
        let settings = loaded.model.codec.settings(&search)?;
        let session = Session::start(device, loaded.model, &settings, clock).await?;
        Ok((Self { settings: session.settings(&search)?, session, cancel: options.cancel.clone() }, loaded.more))
    }

    pub fn codec(&self) -> &Codec {
        &self.session.model.codec
    }

    pub fn set_search(&mut self, search: &Search) -> Result<()> {
        self.settings = self.session.settings(search)?;
        self.session.seed(&self.settings);
        Ok(())
    }

    pub fn request(&self, what: &str, input: Vec<u32>, may_have_prefix: bool) -> Result<Request> {
        self.codec().request(&self.settings, what, input, may_have_prefix)
    }

    pub fn run_all(&mut self, requests: Vec<Request>) -> Result<Vec<Generated>> {
        block_on(self.run(requests, |_| Ok(())))
    }

    /// Runs one request, and hands over its text as it becomes certain.
    pub async fn stream<E: From<Error>>(
        &mut self,
        mut request: Request,
        on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Generated, E> {
        request.streams = true;
        Ok(self.run(vec![request], on_text).await?.remove(0))
    }

    async fn run<E: From<Error>>(
        &mut self,
        requests: Vec<Request>,
        mut on_text: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<Vec<Generated>, E> {
        let (session, mut finished) = (&mut self.session, Vec::new());
        // An earlier call may have failed with requests in flight.
        session.cancel_where(|_, _| true);
        requests.into_iter().for_each(|request| _ = session.push(request, 0));
        while !session.is_idle() {
            self.cancel.check()?;
            for event in session.step().await? {
                match event {
                    Event::Output { text, .. } if text.is_empty() => {}
                    Event::Output { text, .. } => on_text(&text)?,
                    Event::Finished { id, result } => finished.push((id, result?)),
                }
            }
        }
        finished.sort_by_key(|(id, _)| *id);
        Ok(finished.into_iter().map(|(_, result)| result).collect())
    }
}
