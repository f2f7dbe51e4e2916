using System.Net;

namespace Barelog.Client.Transport;

/// <summary>What became of an attempt.</summary>
internal enum Fate
{
    Answered,

    /// <summary>The answer is too large to take, and would be so again.</summary>
    Oversized,

    /// <summary>The request never left, or the node has said that it will not take it up.</summary>
    Unsent,

    /// <summary>It never left, for a reason that waiting does not mend.</summary>
    TlsFailed,

    /// <summary>It never left, since the client is disposed.</summary>
    Closed,

    /// <summary>The node may have the request.</summary>
    Lost,

    /// <summary>The node may have the request, and may still be working on it.</summary>
    TimedOut,
}

/// <summary>An attempt's answer, or why there is none.</summary>
internal readonly record struct Reply(Fate Fate, string Reason = "", HttpStatusCode Status = 0, ReadOnlyMemory<byte> Body = default)
{
    public bool IsSuccess => Status is HttpStatusCode.OK;
}
