//! Work stealing: a partition whose input is exhausted takes batches from the other partitions.
//!
//! Without it, a join's run time is that of its largest partition on its slowest core.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, async_try_stream};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;
use futures::future::poll_fn;
use futures::stream::Fuse;
use parking_lot::Mutex;
use tokio::task::coop;

/// Maximum wait for another partition's input lock. A longer wait means that the input is the
/// bottleneck, so no batch is stolen.
const LOCK_TIMEOUT: Duration = Duration::from_micros(50);

/// The inputs of the partitions that have started. A partition that is never executed is never
/// registered, so its rows are not stolen.
#[derive(Clone, Default)]
pub struct InputRegistry(Arc<Mutex<Vec<Weak<Mutex<StealableInput>>>>>);

struct StealableInput {
    batches: Fuse<SendableRecordBatchStream>,
    /// The owning partition's waker, while its last poll is pending.
    owner_waker: Option<Waker>,
}

impl InputRegistry {
    /// Yields the batches of `local_input` that are not stolen, then steals the batches that other
    /// inputs have ready.
    pub fn with_work_stealing(
        &self,
        local_input: SendableRecordBatchStream,
    ) -> SendableRecordBatchStream {
        let (schema, registry) = (local_input.schema(), self.clone());
        let local_input = Arc::new(Mutex::new(StealableInput {
            batches: local_input.fuse(),
            owner_waker: None,
        }));
        registry.0.lock().push(Arc::downgrade(&local_input));
        let batches = async_try_stream(|mut emitter| async move {
            while let Some(batch) =
                poll_fn(|context| local_input.lock().poll_next_batch(context)).await
            {
                emitter.emit(batch?).await;
            }
            drop(local_input);
            let other_inputs = registry.0.lock().clone();
            for other_input in other_inputs {
                while let Some(batch) = try_steal_batch(&other_input).await {
                    emitter.emit(batch?).await;
                }
            }
            Ok(())
        });
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }
}

impl StealableInput {
    fn poll_next_batch(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        let poll_result = self.batches.poll_next_unpin(context);
        self.owner_waker = poll_result.is_pending().then(|| context.waker().clone());
        poll_result
    }
}

/// Returns a batch from another partition's `input`, if one is ready without waiting.
async fn try_steal_batch(input: &Weak<Mutex<StealableInput>>) -> Option<Result<RecordBatch>> {
    // Once the task's Tokio coop budget is exhausted, every poll returns `Pending`.
    if !coop::has_budget_remaining() {
        tokio::task::yield_now().await;
    }
    let input = input.upgrade()?;
    let mut input = input.try_lock_for(LOCK_TIMEOUT)?;
    // Polling replaces the input's registered waker, so wake the owner to register it again.
    if let Some(waker) = input.owner_waker.take() {
        waker.wake();
    }
    match (input.batches).poll_next_unpin(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(batch) => batch,
        Poll::Pending => None,
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Int32Array;
    use futures::{FutureExt, TryStreamExt};
    use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

    use super::*;

    fn make_batch(value: i32) -> RecordBatch {
        RecordBatch::try_from_iter([("n", Arc::new(Int32Array::from(vec![value])) as _)]).unwrap()
    }

    /// Returns a sender for a partition's local input, and the partition's work-stealing stream.
    fn make_partition(
        inputs: &InputRegistry,
    ) -> (UnboundedSender<RecordBatch>, SendableRecordBatchStream) {
        let (sender, mut receiver) = unbounded_channel();
        let batches = futures::stream::poll_fn(move |context| receiver.poll_recv(context)).map(Ok);
        let local_input = RecordBatchStreamAdapter::new(make_batch(0).schema(), batches);
        (sender, inputs.with_work_stealing(Box::pin(local_input)))
    }

    #[tokio::test]
    async fn steals_ready_batches_and_leaves_later_batches_to_owner() {
        let inputs = InputRegistry::default();
        let ((sender, owner), (_, thief)) = (make_partition(&inputs), make_partition(&inputs));
        // More batches than a task's coop budget allows.
        let expected = Vec::from_iter((0..1000).map(make_batch));
        expected
            .iter()
            .for_each(|batch| sender.send(batch.clone()).unwrap());
        assert_eq!(thief.try_collect::<Vec<_>>().await.unwrap(), expected);
        sender.send(make_batch(-1)).unwrap();
        drop(sender);
        assert_eq!(
            owner.try_collect::<Vec<_>>().await.unwrap(),
            [make_batch(-1)]
        );
    }

    #[tokio::test]
    async fn pending_owner_is_woken_after_steal_attempt() {
        let inputs = InputRegistry::default();
        let ((sender, owner), (_, thief)) = (make_partition(&inputs), make_partition(&inputs));
        let owner = tokio::spawn(owner.try_collect::<Vec<_>>());
        tokio::task::yield_now().await;
        assert_eq!(thief.count().await, 0);
        sender.send(make_batch(1)).unwrap();
        drop(sender);
        tokio::task::yield_now().await;
        let result = owner.now_or_never().expect("the owner task was not woken");
        assert_eq!(result.unwrap().unwrap(), [make_batch(1)]);
    }
}
