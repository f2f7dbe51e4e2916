using Barelog.Client.Transport;

namespace Barelog.Client.Routing;

/// <summary>A way to a primary: the node itself or, for a while, one that forwards to a primary outside the roster.</summary>
internal sealed record Route(Node Node, TimeSpan? ForwardsUntil = null)
{
    public static Route Through(Node node) => new(node, Clock.Now + TimeSpan.FromSeconds(10));
}

/// <summary>The way to one primary that worked last.</summary>
internal sealed class RouteCache
{
    private volatile Route? _route;

    public Route? Current => _route is { } route && !(route.ForwardsUntil <= Clock.Now) ? route : null;

    public void Remember(Route route) => _route = route;
}
