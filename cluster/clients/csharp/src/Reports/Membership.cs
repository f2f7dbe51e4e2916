namespace Barelog.Client;

/// <summary>The nodes of the cluster.</summary>
public sealed record Membership
{
    /// <summary>Each node.</summary>
    public required IReadOnlyList<Member> Members { get; init; }

    /// <summary>Whether the last change has been carried out everywhere.</summary>
    public required bool Settled { get; init; }
}

/// <summary>A node of the cluster.</summary>
public sealed record Member
{
    /// <summary>Its id.</summary>
    public required ulong Node { get; init; }

    /// <summary><c>HOST:PORT</c>, as the other nodes reach it.</summary>
    public required string Address { get; init; }

    /// <summary>The id of its store, which tells a wiped node from its former self.</summary>
    public required string? StoreId { get; init; }
}
