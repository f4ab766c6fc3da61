//! Moves and deletes data files.

use datafusion::common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use tokio::io::AsyncWriteExt;

use super::{CONCURRENT_REQUESTS, Directory};

impl Directory {
    /// Deletes the files that still have the given sizes, and their Hadoop checksum files.
    pub async fn delete_data_files(&self, sizes_by_path: Vec<(String, u64)>) -> Result<()> {
        let delete_file = |(file, size): (String, u64)| async move {
            // Compare sizes, because another engine may have reused the file name.
            if self
                .head(&file)
                .await?
                .is_some_and(|meta| meta.size == size)
            {
                let (directory, name) = file.split_at(file.rfind('/').map_or(0, |slash| slash + 1));
                self.delete(&format!("{directory}.{name}.crc")).await.ok();
                self.delete(&file).await?;
            }
            Ok(())
        };
        let deletes = stream::iter(sizes_by_path).map(delete_file);
        deletes
            .buffer_unordered(CONCURRENT_REQUESTS)
            .try_collect()
            .await
    }

    /// Moves the file at `relative_path` to `target_name` in `target`. Copies it if `target` is in
    /// another store or file system.
    pub async fn move_file(
        &self,
        relative_path: &str,
        target: &Self,
        target_name: &str,
    ) -> Result<()> {
        let store = self.get_store()?;
        let (source_path, target_path) = (
            self.join_path(relative_path)?,
            target.join_path(target_name)?,
        );
        if self.store_url == target.store_url
            && store.rename(&source_path, &target_path).await.is_ok()
        {
            return Ok(());
        }
        let mut chunks = store.get(&source_path).await?.into_stream();
        let mut writer = BufWriter::new(target.get_store()?, target_path);
        while let Some(chunk) = chunks.try_next().await? {
            writer.put(chunk).await?;
        }
        writer.shutdown().await?;
        target.sync_file(target_name).await?;
        self.delete(relative_path).await
    }
}
