//! One type for everything that can be awaited or waited for.

/// Defines `Pending<T>` for the `Error` that is in scope, which must have `WouldDeadlock` and `Forked`. A parameter for
/// the error would change the signatures that are released.
macro_rules! define_pending {
    () => {
        /// The result of an operation that has already begun. `.await` it under any runtime, or [`wait`](Self::wait)
        /// for it.
        #[must_use = "the operation goes on, but only this tells whether it worked"]
        pub struct Pending<T>($crate::runtime::pending::Operation<Result<T, Error>>);

        impl<T> Pending<T> {
            pub(crate) fn from_threads_of(
                process: $crate::runtime::process::Process,
                future: impl Future<Output = Result<T, Error>> + Send + 'static,
            ) -> Self {
                Self($crate::runtime::pending::Operation { future: Box::pin(future), process })
            }

            /// Blocks this thread until the result is there. On a shard's thread it fails with
            /// [`Error::WouldDeadlock`].
            pub fn wait(self) -> Result<T, Error> {
                $crate::runtime::context::block_on(self).ok_or(Error::WouldDeadlock)?
            }
        }

        impl<T> Future for Pending<T> {
            type Output = Result<T, Error>;

            fn poll(
                mut self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Self::Output> {
                if self.0.process.is_left_behind() {
                    return std::task::Poll::Ready(Err(Error::Forked));
                }
                self.0.future.as_mut().poll(cx)
            }
        }

        impl<T> std::fmt::Debug for Pending<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("Pending").finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use define_pending;

pub(crate) struct Operation<T> {
    pub future: std::pin::Pin<Box<dyn Future<Output = T> + Send>>,
    /// The one whose threads give the result.
    pub process: super::process::Process,
}
