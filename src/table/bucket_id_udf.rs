//! The scalar function that `TABLESAMPLE (BUCKET ..)` filters on.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::bucket::Bucketing;

/// Computes the 0-based bucket ID of its arguments.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct BucketIdUdf {
    pub bucketing: Bucketing,
    signature: Signature,
}

impl BucketIdUdf {
    pub fn create_udf(bucketing: Bucketing) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        ScalarUDF::new_from_impl(Self {
            bucketing,
            signature,
        })
    }
}

impl ScalarUDFImpl for BucketIdUdf {
    fn name(&self) -> &str {
        "bucket_of"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::UInt32)
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let keys = args
            .args
            .into_iter()
            .map(|key| key.into_array(args.number_rows));
        let buckets = self
            .bucketing
            .assign_buckets(&keys.collect::<Result<Vec<_>>>()?)?;
        Ok(ColumnarValue::Array(Arc::new(UInt32Array::from(buckets))))
    }
}
