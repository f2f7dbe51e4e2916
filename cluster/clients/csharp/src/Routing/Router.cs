using System.Text.Json;
using Barelog.Client.Transport;

namespace Barelog.Client.Routing;

/// <summary>Takes a call to the node that can serve it, in passes over the roster.</summary>
internal sealed class Router(Roster roster, Settings settings) : IAsyncDisposable
{
    private readonly Route[] _direct = roster.Addresses.Select(address => new Route(new Node(address, settings))).ToArray();
    private volatile bool _isDisposed;

    public void ThrowIfDisposed()
    {
        if (_isDisposed)
        {
            throw new ObjectDisposedException("BarelogClient", "The client is disposed. Make a new one.");
        }
    }

    /// <summary>Gives the deadline of a call that the user makes now.</summary>
    public Deadline Begin(TimeSpan deadline)
    {
        ThrowIfDisposed();
        return new(deadline);
    }

    public async Task<T> AskAsync<T>(RouteCache cache, Call call, Func<JsonElement, T> read, Deadline deadline, CancellationToken cancellationToken) =>
        call.ReadAnswer(await SendAsync(cache, call, deadline, cancellationToken).ConfigureAwait(false), read);

    /// <summary>Returns the body of the call's success.</summary>
    public async Task<ReadOnlyMemory<byte>> SendAsync(RouteCache cache, Call call, Deadline deadline, CancellationToken cancellationToken)
    {
        var (attempts, backoff) = (new Attempts(call), new Backoff(deadline));
        Node? forwarder = null;
        do
        {
            attempts.ThrowIfCanceled(cancellationToken);
            var pass = PlanPass(forwarder is null ? cache.Current : Route.Through(forwarder));
            forwarder = null;
            do
            {
                var route = pass[0];
                pass.RemoveAt(0);
                var reply = await AttemptAsync(route, call, attempts.Timeouts, deadline, cancellationToken).ConfigureAwait(false);
                if (reply.IsSuccess)
                {
                    cache.Remember(route);
                    return reply.Body;
                }

                var verdict = attempts.Judge(route.Node, reply);
                attempts.ThrowIfCanceled(cancellationToken);
                if (verdict.IsFromPrimary)
                {
                    cache.Remember(route);
                }

                if (verdict.IsFinal)
                {
                    throw attempts.Fail(verdict.Error);
                }

                if (verdict.Hint is { } hint && !TryFollow(Address.TryParse(hint), pass))
                {
                    forwarder = route.Node;
                }
            }
            while (pass.Count > 0 && deadline.AllowsRetry);
        }
        while (!attempts.IsHopeless && await backoff.PauseAsync(cancellationToken).ConfigureAwait(false));

        attempts.ThrowIfCanceled(cancellationToken);
        throw attempts.GiveUp();
    }

    /// <summary>Makes one attempt, by the way that worked last. It does not throw.</summary>
    public Task<Reply> SendOnceAsync(RouteCache cache, Call call, Deadline deadline, CancellationToken cancellationToken) =>
        cache.Current is { } route
            ? AttemptAsync(route, call, timeouts: 0, deadline, cancellationToken)
            : Task.FromResult(new Reply(Fate.Unsent, "it is time to look for the primary again"));

    public async ValueTask DisposeAsync()
    {
        _isDisposed = true;
        foreach (var route in _direct)
        {
            await route.Node.DisposeAsync().ConfigureAwait(false);
        }
    }

    /// <summary>Every node once: the first, then the roster's order, and last of all those that have gone silent.</summary>
    private List<Route> PlanPass(Route? first)
    {
        var pass = new List<Route>(_direct.Length);
        var responsive = 0;
        if (first is not null)
        {
            Add(first);
        }

        foreach (var route in _direct)
        {
            if (route.Node != first?.Node)
            {
                Add(route);
            }
        }

        return pass;

        void Add(Route route) => pass.Insert(route.Node.IsSilent ? pass.Count : responsive++, route);
    }

    /// <summary>Moves the primary to the front, unless the pass has tried it. Returns whether the roster has it.</summary>
    private bool TryFollow(Address? primary, List<Route> pass)
    {
        if (pass.Find(route => route.Node.Address == primary) is { } untried)
        {
            pass.Remove(untried);
            pass.Insert(0, untried);
        }

        return Array.Exists(_direct, route => route.Node.Address == primary);
    }

    private Task<Reply> AttemptAsync(Route route, Call call, int timeouts, Deadline deadline, CancellationToken cancellationToken)
    {
        // What cannot go to another node may as well wait, and pings find out a node that has died. For the rest the
        // time grows, so that a cluster that is only slow still gets work done.
        var maxSilence = call.Replay is Replay.Never ? Clock.Forever : (settings.AttemptTimeout * (1 << Math.Min(timeouts, 2))) + call.Wait;
        return route.Node.AttemptAsync(call, mayForward: route.ForwardsUntil is not null, maxSilence, deadline, cancellationToken);
    }
}
