using Barelog.Client.Transport;

namespace Barelog.Tests;

internal static class RosterTests
{
    public static void EachNodeGetsOneSpelling()
    {
        var roster = Roster.Parse(" HTTPS://Db1:7400/, https://[0::1]:1 ,db1:07400");

        Assert.True(roster.UsesTls);
        Assert.Sequence(["db1:7400", "[::1]:1"], roster.Addresses.Select(address => address.ToString()));
    }

    public static void WhatIsNotHostAndPortIsRefused()
    {
        foreach (var nodes in "a:0 a:65536 a:+1 :1 ::1:1 [a]:1 [1.2.3.4]:1 a:1, a:1?b é:1 a..b:1".Split(' '))
        {
            Assert.Equal("roster", Assert.Throws<ArgumentException>(() => Roster.Parse($"http://{nodes}")).ParamName);
        }
    }

    public static void APasswordIsNotRepeated() =>
        Assert.True(!Assert.Throws<ArgumentException>(() => Roster.Parse("http://me:sec,ret@a:1")).Message.Contains("sec", StringComparison.Ordinal));
}
