namespace Barelog.Client;

/// <summary>Why a call failed. Later releases may add kinds.</summary>
public enum BarelogErrorKind
{
    /// <summary>A refusal for which this release has no kind.</summary>
    Other,

    /// <summary>The server found the request malformed.</summary>
    Invalid,

    /// <summary>No node could be reached before the deadline.</summary>
    Unreachable,

    /// <summary>Nodes were reached, but none served the call before the deadline.</summary>
    Unavailable,

    /// <summary>The cluster had too much to do, up to the deadline.</summary>
    Busy,

    /// <summary>A write was sent, and no word of its outcome came back.</summary>
    NoAnswer,

    /// <summary>The session of an append ended before its outcome was learnt.</summary>
    SessionGone,

    /// <summary>The next offset is not the expected one. See <see cref="BarelogException.NextOffset"/>.</summary>
    WrongOffset,

    /// <summary>The position is not the expected one. See <see cref="BarelogException.Position"/>.</summary>
    WrongPosition,

    /// <summary>The partition with that id was deleted.</summary>
    WrongPartition,

    /// <summary>A position or a trim lies past the end. See <see cref="BarelogException.NextOffset"/>.</summary>
    OutOfRange,

    /// <summary>The record is gone. See <see cref="BarelogException.FirstOffset"/>.</summary>
    Trimmed,

    /// <summary>There is no partition of that name.</summary>
    NoPartition,

    /// <summary>No record has that offset yet.</summary>
    NoRecord,

    /// <summary>The consumer has no position.</summary>
    NoPosition,

    /// <summary>The change cannot be made in the present state of the cluster or the partition.</summary>
    Conflict,

    /// <summary>A node that has the partition is out of space.</summary>
    Full,

    /// <summary>The record or the batch is over the server's limit.</summary>
    TooLarge,

    /// <summary>No copy of the record can be read. See <see cref="BarelogException.LostUntil"/>.</summary>
    Damaged,

    /// <summary>The token is missing or wrong.</summary>
    Unauthorized,

    /// <summary>TLS failed with every node, as it does when their certificates are not trusted.</summary>
    Tls,

    /// <summary>The answer is not one that a barelog server gives.</summary>
    Protocol,

    /// <summary>The client was disposed while the call was under way.</summary>
    Closed,
}
