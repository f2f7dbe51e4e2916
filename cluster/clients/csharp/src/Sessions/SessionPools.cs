using Barelog.Client.Routing;
using Barelog.Client.Transport;

namespace Barelog.Client.Sessions;

/// <summary>Gives all handles on one partition the same pool, and forgets those that nobody has used for long.</summary>
internal sealed class SessionPools(Router router)
{
    /// <summary>How many pools are kept although they have no handle.</summary>
    private const int MaxRecent = 16_384;

    private readonly Dictionary<(string Name, string? Id), WeakReference<SessionPool>> _pools = [];
    private readonly Queue<SessionPool> _recent = new();
    private int _addedSinceSweep;

    public SessionPool Find(string name, string? id)
    {
        lock (_pools)
        {
            if (_pools.TryGetValue((name, id), out var known) && known.TryGetTarget(out var pool))
            {
                return pool;
            }

            pool = new SessionPool(id is null ? new Target(router, name) : Find(name, id: null).Target.WithId(id));
            _pools[(name, id)] = new(pool);
            KeepForAWhile(pool);
            return pool;
        }
    }

    public Task EndIdleSessionsAsync(Deadline deadline)
    {
        var idle = new List<Session>();
        lock (_pools)
        {
            foreach (var known in _pools.Values)
            {
                while (known.TryGetTarget(out var pool) && pool.TakeIdle() is { } session)
                {
                    idle.Add(session);
                }
            }
        }

        return Task.WhenAll(idle.Select(session => session.EndAsync(deadline)));
    }

    private void KeepForAWhile(SessionPool pool)
    {
        _recent.Enqueue(pool);
        if (_recent.Count > MaxRecent)
        {
            _recent.Dequeue();
        }

        if (++_addedSinceSweep == MaxRecent)
        {
            _addedSinceSweep = 0;
            foreach (var (key, known) in _pools)
            {
                if (!known.TryGetTarget(out _))
                {
                    _pools.Remove(key);
                }
            }
        }
    }
}
