using System.Net;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client.Routing;

/// <summary>What an attempt that did not succeed means for its call.</summary>
/// <param name="Error">Why it failed.</param>
/// <param name="IsDoubtful">Whether it may have taken effect.</param>
/// <param name="IsFinal">Whether no other node would do better.</param>
/// <param name="Hint">The address that the node takes for the primary's.</param>
internal sealed record Verdict(BarelogException Error, bool IsDoubtful, bool IsFinal, string? Hint = null)
{
    /// <summary>Whether only a primary refuses in this way.</summary>
    public bool IsFromPrimary => Error.Kind is BarelogErrorKind.WrongOffset or BarelogErrorKind.WrongPosition
        or BarelogErrorKind.OutOfRange or BarelogErrorKind.Trimmed or BarelogErrorKind.NoRecord or BarelogErrorKind.NoPosition;

    public static Verdict On(Reply reply) => reply.Fate switch
    {
        Fate.Answered => Refusal.TryParse(reply.Body) is { } refusal ? On(refusal) : OnForeign(reply.Status),
        Fate.Oversized => new(new(BarelogErrorKind.Protocol, reply.Reason), IsDoubtful: true, IsFinal: true),
        Fate.Unsent => new(new(BarelogErrorKind.Unreachable, reply.Reason), IsDoubtful: false, IsFinal: false),
        Fate.TlsFailed => new(new(BarelogErrorKind.Tls, reply.Reason), IsDoubtful: false, IsFinal: false),
        Fate.Closed => new(
            new(BarelogErrorKind.Closed, "The client was disposed during the call. Dispose it last."), IsDoubtful: false, IsFinal: true),
        _ => new(new(BarelogErrorKind.NoAnswer, $"No answer came: {reply.Reason}"), IsDoubtful: true, IsFinal: false),
    };

    private static Verdict On(Refusal refusal) => refusal switch
    {
        // Its outcome speaks of earlier attempts. This one stored nothing.
        { Error.Kind: BarelogErrorKind.SessionGone } => new(refusal.Error, IsDoubtful: false, IsFinal: true),
        { IsNotStored: false } => new(refusal.Error, IsDoubtful: true, IsFinal: false),
        { Error.Kind: BarelogErrorKind.Unavailable or BarelogErrorKind.Busy } =>
            new(refusal.Error, IsDoubtful: false, IsFinal: false, refusal.PrimaryAddress),
        _ => new(refusal.Error, IsDoubtful: false, IsFinal: true),
    };

    /// <summary>Something else has answered, such as a proxy, and its word proves nothing.</summary>
    private static Verdict OnForeign(HttpStatusCode status) => new(
        new(BarelogErrorKind.Protocol, $"The answer, with status {(int)status}, is not barelog's. Check the roster's addresses."),
        IsDoubtful: true,
        IsFinal: status is < HttpStatusCode.InternalServerError and not HttpStatusCode.TooManyRequests);
}
