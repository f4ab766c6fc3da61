//! The equality that DataFusion requires of functions.

/// Implements `Eq` and `Hash` by the field `name`, because function pointers have no identity.
macro_rules! identify_by_name {
    ($function:ty) => {
        impl PartialEq for $function {
            fn eq(&self, other: &Self) -> bool {
                self.name == other.name
            }
        }

        impl Eq for $function {}

        impl std::hash::Hash for $function {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                std::hash::Hash::hash(&self.name, state);
            }
        }
    };
}
pub(super) use identify_by_name;
