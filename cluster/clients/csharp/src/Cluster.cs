using System.Text.Json;
using Barelog.Client.Routing;
using Barelog.Client.Transport;
using Barelog.Client.Wire;

namespace Barelog.Client;

/// <summary>A handle on the cluster as a whole. A change whose outcome is unknown is never sent again.</summary>
public sealed class Cluster
{
    private readonly Router _router;
    private readonly RouteCache _metadataPrimary;
    private readonly TimeSpan _deadline;

    internal Cluster(Router router, RouteCache metadataPrimary, TimeSpan deadline) =>
        (_router, _metadataPrimary, _deadline) = (router, metadataPrimary, deadline);

    /// <summary>Gives a handle whose calls have another <see cref="BarelogClientOptions.Deadline"/>.</summary>
    public Cluster WithDeadline(TimeSpan deadline) => new(_router, _metadataPrimary, Clock.Limit(deadline));

    /// <summary>Waits until a node is ready. It does not check the token.</summary>
    public Task PingAsync(CancellationToken cancellationToken = default) =>
        AskAnyNodeAsync("/health", Answers.Done, cancellationToken);

    /// <summary>Gives the first node's report on primaries and offsets.</summary>
    public Task<ClusterStatus> GetStatusAsync(CancellationToken cancellationToken = default) =>
        AskAnyNodeAsync("/v1/status", Answers.Status, cancellationToken);

    /// <summary>Gives the nodes, what is under-replicated or moving, and which nodes may be stopped.</summary>
    public Task<ClusterOverview> GetOverviewAsync(CancellationToken cancellationToken = default) =>
        AskAnyNodeAsync("/v1/cluster", Answers.Overview, cancellationToken);

    /// <summary>Lists up to 1,000 partitions whose names come after <paramref name="after"/>.</summary>
    public Task<PartitionPage> ListPartitionsAsync(string? after = null, CancellationToken cancellationToken = default) =>
        AskPrimaryAsync(Call.Read("/v1/partitions").WithQuery("after", after), Answers.Page, cancellationToken);

    /// <summary>Lists the nodes.</summary>
    public Task<Membership> GetMembersAsync(CancellationToken cancellationToken = default) =>
        AskPrimaryAsync(Call.Read("/v1/members"), Answers.Membership, cancellationToken);

    /// <summary>Adds the node that runs at <paramref name="address"/>, which is <c>HOST:PORT</c>. The roster stays as it is.</summary>
    public Task<Membership> AddMemberAsync(ulong node, string address, CancellationToken cancellationToken = default)
    {
        ArgumentException.ThrowIfNullOrEmpty(address);
        var call = Call.Change(HttpMethod.Put, $"/v1/members/{node}").WithJson(new() { ["address"] = address });
        return AskPrimaryAsync(call, Answers.Membership, cancellationToken);
    }

    /// <summary>
    /// Removes a node, which stays listed until its replicas have moved. With <paramref name="force"/> it removes a
    /// node that is down at once, although partitions may then never have a quorum again.
    /// </summary>
    public Task<Membership> RemoveMemberAsync(ulong node, bool force = false, CancellationToken cancellationToken = default)
    {
        var call = Call.Change(HttpMethod.Delete, $"/v1/members/{node}").WithQuery("force", force ? "true" : null);
        return AskPrimaryAsync(call, Answers.Membership, cancellationToken);
    }

    /// <summary>Has a node begin to give up all its replicas or, with <see langword="false"/>, get its share again.</summary>
    public Task SetDrainingAsync(ulong node, bool drains, CancellationToken cancellationToken = default)
    {
        var call = Call.Change(drains ? HttpMethod.Put : HttpMethod.Delete, $"/v1/members/{node}/drain");
        return AskPrimaryAsync(call, Answers.Done, cancellationToken);
    }

    /// <summary>Has every partition begin to move to this number of replicas, from 1 to 9.</summary>
    public Task SetReplicasAsync(int replicas, CancellationToken cancellationToken = default)
    {
        var call = Call.Change(HttpMethod.Put, "/v1/cluster/replicas").WithJson(new() { ["replicas"] = replicas });
        return AskPrimaryAsync(call, Answers.Done, cancellationToken);
    }

    /// <summary>Has the cluster adopt a version of the protocol, after which no node can go back to an earlier release.</summary>
    public Task AdoptVersionAsync(int version, CancellationToken cancellationToken = default)
    {
        var call = Call.Change(HttpMethod.Put, "/v1/version").WithJson(new() { ["version"] = version });
        return AskPrimaryAsync(call, Answers.Done, cancellationToken);
    }

    // Every node serves these, so the one that answers says nothing of where the primary is.
    private Task<T> AskAnyNodeAsync<T>(string path, Func<JsonElement, T> read, CancellationToken cancellationToken) =>
        _router.AskAsync(new RouteCache(), Call.Read(path), read, _router.Begin(_deadline), cancellationToken);

    private Task<T> AskPrimaryAsync<T>(Call call, Func<JsonElement, T> read, CancellationToken cancellationToken) =>
        _router.AskAsync(_metadataPrimary, call, read, _router.Begin(_deadline), cancellationToken);
}
