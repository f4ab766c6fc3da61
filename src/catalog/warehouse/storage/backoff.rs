//! Delays between the attempts of an operation that concurrent writers can invalidate.

use std::time::Duration;

use datafusion::common::Result;

use crate::common::tasks::spawn_blocking;

/// Each failed attempt means that another writer committed, so the limit is rarely reached.
const MAX_RETRY_COUNT: u32 = 200;

const MAX_DELAY_MS: u64 = 50;

/// Exponential backoff with jitter.
#[derive(Default)]
pub struct Backoff {
    retry_count: u32,
}

impl Backoff {
    /// Waits before the next attempt. Returns `false` if no attempts remain.
    pub async fn wait_for_retry(&mut self) -> Result<bool> {
        let bound_ms = 2_u64.saturating_pow(self.retry_count).min(MAX_DELAY_MS);
        self.retry_count += 1;
        sleep_ms(uuid::Uuid::new_v4().as_u64_pair().1 % bound_ms).await?;
        Ok(self.retry_count <= MAX_RETRY_COUNT)
    }
}

/// Sleeps on a blocking thread, because the caller's runtime may have no timer.
pub(super) async fn sleep_ms(delay_ms: u64) -> Result<()> {
    spawn_blocking(move || {
        std::thread::sleep(Duration::from_millis(delay_ms));
        Ok(())
    })
    .await
}
