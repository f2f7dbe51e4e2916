using System.Globalization;
using System.Net;
using System.Text;

namespace Barelog.Client.Transport;

/// <summary>A request that <see cref="SocketsHttpHandler"/> can send only once, and that knows whether it has begun to.</summary>
/// <remarks>
/// The handler sends a refused stream again to the same node, and has no switch against that. But it asks for each
/// header's encoding every time that it is about to send, so <see cref="SelectEncoding"/> can stop it there.
/// </remarks>
internal sealed class OneShotRequest : HttpRequestMessage
{
    private const string AcceptHeader = "Accept";
    private const string AuthorizationHeader = "Authorization";

    // Canonicalization would drop the names "." and "..".
    private static readonly UriCreationOptions s_verbatim = new() { DangerousDisablePathAndQueryCanonicalization = true };

    public OneShotRequest(string origin, Call call, string? authorization, bool mayForward)
        : base(call.Method, new Uri(origin + call.PathNow, s_verbatim))
    {
        Version = HttpVersion.Version20;
        VersionPolicy = HttpVersionPolicy.RequestVersionExact;
        Headers.TryAddWithoutValidation(AcceptHeader, call.Accept);
        if (authorization is not null)
        {
            Headers.TryAddWithoutValidation(AuthorizationHeader, authorization);
        }

        if (!mayForward)
        {
            Headers.TryAddWithoutValidation("barelog-forward", "no");
        }

        if (call.Session is (var id, var number))
        {
            Headers.TryAddWithoutValidation("barelog-session", id);
            Headers.TryAddWithoutValidation("barelog-request", number.ToString(CultureInfo.InvariantCulture));
        }

        if (call.Body is (var mediaType, var bytes))
        {
            Content = new ReadOnlyMemoryContent(bytes);
            Content.Headers.TryAddWithoutValidation("Content-Type", mediaType);
        }
    }

    public bool MayHaveLeft { get; private set; }

    public static Encoding? SelectEncoding(string header, HttpRequestMessage message)
    {
        // Every request has this header, once.
        if (message is OneShotRequest request && header.Equals(AcceptHeader, StringComparison.OrdinalIgnoreCase))
        {
            request.MayHaveLeft = request.MayHaveLeft ? throw new RetryStoppedException("the node has refused the stream") : true;
        }

        return header.Equals(AuthorizationHeader, StringComparison.OrdinalIgnoreCase) ? Encoding.UTF8 : null;
    }
}

/// <summary>
/// Stops a retry of the handler's own. In HTTP/2 it retries only what was not processed: a refused stream, one after a
/// GOAWAY's last, or one that found the connection closed. So this proves that the request had no effect.
/// </summary>
internal sealed class RetryStoppedException(string message) : Exception(message);
