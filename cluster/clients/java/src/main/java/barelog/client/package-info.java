/**
 * A client of barelog-server. Begin with {@link barelog.client.BarelogClient}.
 *
 * <p>Each call has a form that blocks, and one that ends in {@code Async} and returns a {@link
 * java.util.concurrent.CompletableFuture}. A call fails with a {@link
 * barelog.client.BarelogException}, which tells whether a write may have taken effect. An argument
 * that is not valid throws {@link java.lang.IllegalArgumentException} at once, in either form.
 *
 * <p>To cancel a call, interrupt its thread or cancel its future. Futures never complete on the
 * client's network thread, so their callbacks may block.
 */
package barelog.client;
