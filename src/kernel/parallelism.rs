//! Serial or parallel execution of a join build.

use std::ops::Range;

use rayon::prelude::*;

/// Rows per work item: large enough to amortize scheduling, small enough to stay in the CPU cache.
pub const CHUNK_ROWS: usize = 1 << 15;

/// Splits `0..row_count` into ranges of at most `chunk_size` rows.
pub fn chunk_ranges(row_count: usize, chunk_size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..row_count)
        .step_by(chunk_size)
        .map(move |start| start..row_count.min(start + chunk_size))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Parallelism {
    /// Runs on the calling thread, for example when other buckets already occupy the other cores.
    #[default]
    Serial,
    /// Runs on the Rayon pool that is current at the call: the one entered with
    /// `ThreadPool::install`, or else the global pool.
    Parallel,
}

impl Parallelism {
    /// Applies `f` to each item and returns the results in input order.
    pub fn map<T: Send, R: Send>(
        self,
        items: impl IntoIterator<Item = T>,
        f: impl Fn(T) -> R + Send + Sync,
    ) -> Vec<R> {
        match self.get_thread_count() {
            1 => items.into_iter().map(f).collect(),
            _ => Vec::from_iter(items).into_par_iter().map(f).collect(),
        }
    }

    /// Applies `f` to each range of up to [`CHUNK_ROWS`] rows in `0..row_count`.
    pub fn map_chunks<R: Send>(
        self,
        row_count: usize,
        f: impl Fn(Range<usize>) -> R + Send + Sync,
    ) -> Vec<R> {
        self.map(chunk_ranges(row_count, CHUNK_ROWS), f)
    }

    /// Concatenates `chunks` in order.
    pub fn concat<T: bytemuck::Pod + Send + Sync>(self, mut chunks: Vec<Vec<T>>) -> Vec<T> {
        if chunks.len() == 1 {
            return chunks.remove(0);
        }
        if self.get_thread_count() == 1 {
            return chunks.concat();
        }
        let mut output = bytemuck::zeroed_vec(chunks.iter().map(Vec::len).sum());
        let mut remaining = &mut output[..];
        let copies = chunks
            .iter()
            .filter_map(|chunk| Some((remaining.split_off_mut(..chunk.len())?, chunk)));
        self.map(copies, |(destination, chunk)| {
            destination.copy_from_slice(chunk)
        });
        output
    }

    fn get_thread_count(self) -> usize {
        match self {
            Self::Serial => 1,
            Self::Parallel => rayon::current_num_threads(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_work_runs_in_the_installed_pool() {
        for thread_count in [1, 3, 5] {
            let builder = rayon::ThreadPoolBuilder::new().num_threads(thread_count);
            let pool = builder.build().unwrap();
            let rows = pool.install(|| {
                assert_eq!(Parallelism::Parallel.get_thread_count(), thread_count);
                let chunks = Parallelism::Parallel.map_chunks(8 * CHUNK_ROWS + 1, |row_range| {
                    assert!(pool.current_thread_index().is_some());
                    Vec::from_iter(row_range)
                });
                Parallelism::Parallel.concat(chunks)
            });
            assert!(rows.into_iter().eq(0..=8 * CHUNK_ROWS));
        }
    }
}
