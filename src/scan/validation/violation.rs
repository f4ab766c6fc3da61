//! The error for a file that violates its table's declared layout.

use datafusion::common::DataFusionError;

/// Creates an error that displays `message`, and from which [`find_violating_file`] recovers `path`.
///
/// A worker's error loses any custom type on its way to the client, so `path` is stored in a
/// built-in variant that is serialized with its fields. A collection displays only its first error.
pub fn create_violation_error(message: String, path: String) -> DataFusionError {
    let source = "the file violates the declared layout".into();
    let file_error = object_store::Error::Precondition { path, source };
    DataFusionError::Collection(vec![DataFusionError::Execution(message), file_error.into()])
}

/// Returns the path of the file, if the cause of `error` is a layout violation.
#[cfg(feature = "distributed")]
pub fn find_violating_file(error: &DataFusionError) -> Option<&str> {
    match error {
        DataFusionError::Context(_, source) | DataFusionError::Diagnostic(_, source) => {
            find_violating_file(source)
        }
        DataFusionError::Shared(source) => find_violating_file(source),
        DataFusionError::External(source) => find_violating_file(source.downcast_ref()?),
        DataFusionError::Collection(errors) => match errors.last()? {
            DataFusionError::ObjectStore(file_error)
                if let object_store::Error::Precondition { path, .. } = &**file_error =>
            {
                Some(path)
            }
            _ => None,
        },
        _ => None,
    }
}
