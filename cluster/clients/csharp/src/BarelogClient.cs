using Barelog.Client.Routing;
using Barelog.Client.Sessions;
using Barelog.Client.Transport;

namespace Barelog.Client;

/// <summary>A client of one cluster. Make one, and share it and its handles among all threads.</summary>
public sealed class BarelogClient : IAsyncDisposable
{
    private readonly Router _router;
    private readonly SessionPools _pools;
    private readonly TimeSpan _deadline;

    /// <summary>Makes a client, which connects when a call needs it, and only ever to the roster's nodes.</summary>
    /// <param name="roster">Nodes such as <c>http://10.0.0.1:7401,10.0.0.2:7401</c>, or the same with <c>https://</c>.</param>
    /// <param name="options">Its settings, which are copied.</param>
    /// <exception cref="ArgumentException">The roster or an option is not valid.</exception>
    public BarelogClient(string roster, BarelogClientOptions? options = null)
    {
        options ??= new();
        var nodes = Roster.Parse(roster);
        _deadline = Clock.Limit(options.Deadline);
        _router = new Router(nodes, new Settings(nodes.UsesTls, options));
        _pools = new SessionPools(_router);
        Cluster = new Cluster(_router, new RouteCache(), _deadline);
    }

    /// <summary>Reports on the cluster, and changes it.</summary>
    public Cluster Cluster { get; }

    /// <summary>Gives a handle on the partition of this name, which has 1 to 255 bytes of UTF-8. Nothing is sent.</summary>
    public Partition GetPartition(string name) => new(_pools, name, id: null, _deadline);

    /// <summary>
    /// Ends the idle sessions, for at most 2 s, and closes the connections. Calls that are still under way fail, so
    /// dispose producers and consumers first.
    /// </summary>
    public async ValueTask DisposeAsync()
    {
        await _pools.EndIdleSessionsAsync(Session.EndingDeadline(_deadline)).ConfigureAwait(false);
        await _router.DisposeAsync().ConfigureAwait(false);
    }
}
