//! An open Parquet file.

use std::sync::Arc;

use datafusion::common::Result;

use super::dialect::ParquetDialect;
use super::footer::Footer;
use crate::format::byte_source::FileHandle;
use crate::format::input::{InputFile, ReadRequest};

/// An open Parquet file and its footer.
pub struct ParquetFile {
    pub footer: Footer,
    pub handle: FileHandle,
}

impl ParquetFile {
    pub async fn open(
        file: &InputFile<'_>,
        dialect: ParquetDialect,
        request: &ReadRequest<'_>,
    ) -> Result<Self> {
        let handle = FileHandle::open(Arc::clone(&file.store), file.meta, file.is_local).await?;
        let load_page_index = request.pruner.is_some() || (request.is_sample && !handle.is_local());
        let footer = Footer::load(file, dialect, load_page_index).await?;
        Ok(Self { footer, handle })
    }
}
