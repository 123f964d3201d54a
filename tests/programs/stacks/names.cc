// C++ frames of the kinds that are hard to name.
#include <cstdio>
#include <future>
#include <pthread.h>
#include <string>
#include <thread>

namespace shop
{

template <typename Item> struct Cart {
    __attribute__((noinline)) std::string checkout(std::future<Item> &price, int /*count*/)
    {
        auto total = [&] {
            return price.get(); // the wait
        };
        return std::to_string(total());
    }
};

} // namespace shop

int main()
{
    std::promise<int> promise;
    auto price = promise.get_future();
    std::thread buyer([&] {
        pthread_setname_np(pthread_self(), "buyer");
        puts(shop::Cart<int>().checkout(price, 1).c_str());
    });
    puts("ready");
    fflush(stdout);
    buyer.join();
}
