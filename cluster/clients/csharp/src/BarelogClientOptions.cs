using System.Security.Cryptography.X509Certificates;

namespace Barelog.Client;

/// <summary>The settings of a <see cref="BarelogClient"/>. Times are positive, and are cut to 20 days.</summary>
public sealed class BarelogClientOptions
{
    /// <summary>The cluster's token. It goes only to the roster's nodes, and with <c>http://</c> in clear text.</summary>
    public string? Token { get; set; }

    /// <summary>The certificates to trust in place of the system's roots.</summary>
    public X509Certificate2Collection? TrustedRoots { get; set; }

    /// <summary>How long a call may take with all its retries, beyond a fetch's wait. 30 s by default.</summary>
    public TimeSpan Deadline { get; set; } = TimeSpan.FromSeconds(30);

    /// <summary>How long one node may take to answer before the next is asked. 2 s by default.</summary>
    public TimeSpan AttemptTimeout { get; set; } = TimeSpan.FromSeconds(2);

    /// <summary>How long a connection and its first answer may take. 1 s by default.</summary>
    public TimeSpan ConnectTimeout { get; set; } = TimeSpan.FromSeconds(1);
}
